// An instance runs one job after another, so a timer that one job leaves must not fire in the next.

/** @type {Set<any>} */
const started = new Set();

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  const start = globalThis[name];
  Reflect.set(globalThis, name, (/** @type {unknown[]} */ ...args) => {
    const timer = Reflect.apply(start, globalThis, args);
    started.add(timer);
    return timer;
  });
}

export function clearTimers() {
  for (const timer of started) clearTimeout(timer);
  started.clear();
}
