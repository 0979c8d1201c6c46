/** Returns what `work` returns, or the code of the error that it throws. */
export function outcome(work) {
  const failure = (error) => `threw ${error.code ?? error.name}`;
  try {
    const result = work();
    return result instanceof Promise ? result.catch(failure) : result;
  } catch (error) {
    return failure(error);
  }
}

/** Notes the named events in `seen`, in their order. */
export function record(emitter, names, seen = [], prefix = "") {
  for (const name of names.split(" "))
    emitter.on(name, (value) => seen.push(prefix + (name === "error" ? `error ${value.code}` : name)));
  return seen;
}

/** Waits for an event. Unlike `events.once`, this does not reject when the emitter reports an error. */
export const next = (emitter, name) => new Promise((resolve) => emitter.once(name, resolve));
