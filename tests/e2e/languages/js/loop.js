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

let queue = Promise.resolve();
let queuedJobs = 0;

/** Takes its turn in a queue that outlives the job, as with p-queue or a mutex. */
export async function queued(ctx, how) {
  queuedJobs++;
  const turn = (queue = queue.then(() => pause(1 + Number(how !== "waits") * 100_000)));
  await (how === "waits" ? turn : pause(1));
  if (how === "fails") throw new Error("another branch failed");
  return queuedJobs;
}

export function logs() {
  const loop = { id: 1n };
  loop.self = loop;
  console.log(new Map([["a", new Set([1])]]), { at: new Date(0), total: NaN, left: undefined }, loop);
  console.log({ error: new Error("inner") });
}

export function measures() {
  performance.mark("start", { startTime: 2 });
  performance.mark("end", { startTime: 5 });
  return [performance.measure("work", "start", "end").duration, performance.getEntries().map(({ name }) => name)];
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
