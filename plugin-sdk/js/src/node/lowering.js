// For the build of a plugin that has AsyncLocalStorage, where esbuild rewrites every async function. No plugin contains this.

const EMPTY_FUNCTION = /(?:function\s*\w*\(\)\{return |\(\)=>\s*)__async(Generator)?\(\s*(?:this|null),\s*null,\s*function\*\(\)\{\s*\}\)(\})?/g;

/**
 * Libraries write `async function () {}` to reach its constructor or its prototype, so the empty ones must stay as they
 * were. Lines and columns do not move.
 * @param {string} code
 */
export function restoreEmptyAsyncFunctions(code) {
  return code.replace(EMPTY_FUNCTION, (lowered, generator, brace = "") => {
    const isArrow = lowered.startsWith("(");
    const name = /^function\s*(\w*)/.exec(lowered)?.[1];
    const restored = isArrow ? `async()=>{}${brace}` : `async function${generator ? "*" : ""} ${name}(){}`;
    const blank = lowered.replace(/./g, " ");
    return blank.includes("\n") ? restored + blank.slice(blank.indexOf("\n")) : restored.padEnd(lowered.length);
  });
}
