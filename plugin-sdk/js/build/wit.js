// Reads the part of WIT that plugin.wit and wasi.wit are written in.

/** @import { Signature, Type } from "../src/engine/layout.js" */

/**
 * @typedef {object} Interface
 * @property {string} id Such as `thallo:plugin/sql@1.1.0`.
 * @property {string[]} resources
 * @property {Map<string, Signature>} functions A method is named `[method]resource.name`.
 */

const PRIMITIVES = new Set("bool s8 u8 s16 u16 s32 u32 s64 u64 f32 f64 string".split(" "));

/**
 * The interfaces and worlds of a file, by id. A world's functions are its exports.
 * A type must be declared before it is used, and each `package` line starts a new package.
 * @param {string} source
 */
export function parseWit(source) {
  /** @type {string[]} */
  const tokens = source.replace(/\/\/.*/g, "").match(/->|(?<=@)[\d.]+|[\w-]+|\S/g) ?? [];
  let next = 0;
  const take = () => tokens[next++] ?? fail("the file ends too soon");
  const accept = (/** @type {string} */ token) => tokens[next] === token && Boolean(++next);
  const expect = (/** @type {string} */ token) => accept(token) || fail(`expected ${token}`);
  /** @type {(why: string) => never} */
  const fail = (why) => {
    throw new Error(`cannot read the WIT near \`${tokens.slice(Math.max(0, next - 5), next + 5).join(" ")}\`: ${why}`);
  };

  /** @type {<T>(open: string, close: string, item: () => T) => T[]} */
  const list = (open, close, item) => {
    const items = [];
    for (expect(open); !accept(close); accept(",")) items.push(item());
    return items;
  };

  /** @type {Map<string, Map<string, Type>>} */
  const scopes = new Map();
  /** @type {Map<string, Type>} */
  let scope = new Map();

  /** @returns {Type} */
  function type() {
    const name = take();
    if (PRIMITIVES.has(name)) return /** @type {Type} */ ({ kind: name });
    if (name === "list" || name === "option") return { kind: name, of: list("<", ">", type)[0] };
    if (name === "tuple") return { kind: name, fields: list("<", ">", type).map((of, index) => [String(index), of]) };
    if (name === "borrow") return /** @type {Type} */ ({ ...list("<", ">", type)[0], kind: name });
    if (name !== "result") return scope.get(name) ?? fail(`the type ${name} is not declared yet`);
    const [ok, error] = list("<", ">", () => (accept("_") ? null : type()));
    return {
      kind: name,
      cases: [
        ["ok", ok],
        ["err", error ?? null],
      ],
    };
  }

  /** @type {() => [string, Type]} */
  const field = () => [take(), (expect(":"), type())];
  /** @type {() => [string, Type | null]} */
  const variantCase = () => [take(), tokens[next] === "(" ? list("(", ")", type)[0] : null];

  /** @returns {Signature} */
  function signature() {
    expect(":");
    expect("func");
    return { params: list("(", ")", field), result: accept("->") ? type() : null };
  }

  /** @param {Interface} owner */
  function resource(owner) {
    const name = take();
    const id = `${owner.id}#${name}`;
    owner.resources.push(name);
    scope.set(name, { kind: "own", resource: id });
    list("{", "}", () => {
      const [method, { params, result }] = [take(), signature()];
      params.unshift(["self", { kind: "borrow", resource: id }]);
      owner.functions.set(`[method]${name}.${method}`, { params, result });
      expect(";");
    });
  }

  function use() {
    const from = scopes.get(take());
    expect(".");
    for (const name of list("{", "}", take)) scope.set(name, from?.get(name) ?? fail(`there is no type ${name}`));
  }

  /** @param {Interface} owner */
  function item(owner) {
    const word = take();
    if (tokens[next] === ":") owner.functions.set(word, signature());
    else if (word === "export") owner.functions.set(take(), signature());
    else if (word === "import") take();
    else if (word === "use") use();
    else if (word === "resource") resource(owner);
    else if (word === "type") scope.set(take(), (expect("="), type()));
    else if (word === "record") scope.set(take(), { kind: word, fields: list("{", "}", field) });
    else if (word === "variant") scope.set(take(), { kind: word, cases: list("{", "}", variantCase) });
    else if (word === "enum") scope.set(take(), { kind: word, cases: list("{", "}", variantCase) });
    else if (word === "flags") scope.set(take(), { kind: word, names: list("{", "}", take) });
    else fail(`${word} is not supported`);
    accept(";");
  }

  /** @type {Map<string, Interface>} */
  const interfaces = new Map();
  let [packageName, version] = ["", ""];
  while (next < tokens.length) {
    if (take() === "package") {
      [packageName, version] = tokens
        .slice(next, (next = tokens.indexOf(";", next)))
        .join("")
        .split("@");
      expect(";");
      continue;
    }
    const name = take();
    const owner = { id: `${packageName}/${name}@${version}`, resources: [], functions: new Map() };
    scopes.set(name, (scope = new Map()));
    list("{", "}", () => item(owner));
    interfaces.set(owner.id, owner);
  }
  return interfaces;
}
