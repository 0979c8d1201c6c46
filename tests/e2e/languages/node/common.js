/** What the work gives, or the code of its error. */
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

/** Unlike `events.once`, it takes no notice of errors. */
export const next = (emitter, name) => new Promise((resolve) => emitter.once(name, resolve));
