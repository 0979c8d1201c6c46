// Tasks for the event loop and the engine. js.rs runs them.

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function order() {
  const seen = [];
  await pause(1);
  await new Promise((resolve) => {
    setImmediate(() => {
      setTimeout(() => resolve(seen.push("later timer")), 20);
      setTimeout(() => seen.push("timer"), 10);
      clearTimeout(Number(setTimeout(() => seen.push("cleared"), 1)));
      setImmediate(() => seen.push("immediate"));
      Promise.resolve().then(() => seen.push("promise"));
      process.nextTick(() => seen.push("tick"));
    });
  });
  return seen;
}

export async function stray(ctx, how) {
  if (how === "rejection") Promise.reject(new Error("nobody waits"));
  if (how === "handled in time") return [Promise.reject(new Error("caught"))][0].catch(() => "fine");
  if (how === "exception") {
    setTimeout(() => {
      throw new Error("from a timer");
    });
    await pause(100_000);
  }
  if (how === "stuck") {
    setInterval(() => {}, 1000).unref();
    await new Promise(() => {});
  }
  if (how === "memory") for (const kept = []; ;) kept.push(new Uint8Array(1 << 24));
}

export function recurse() {
  const depth = (left) => (left === 0 ? 0 : 1 + depth(left - 1));
  const tooDeep = [() => depth(Infinity), () => JSON.parse("[".repeat(1e6))].map((call) => {
    try {
      return call();
    } catch (error) {
      return error.name;
    }
  });
  return [depth(2000), ...tooDeep];
}

export const unicode = () => [
  "Zoë 7 東京".match(/\p{L}+/gu),
  new RegExp(`\\p{Script=${"Greek"}}`, "u").test("λ"),
  "e\u0301".normalize() === "é",
  new TextDecoder("shift_jis").decode(Uint8Array.of(0x82, 0xa0)),
];

export const secrets = () => [crypto.randomUUID(), ...crypto.getRandomValues(new Uint32Array(2))];
