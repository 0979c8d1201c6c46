import assert from "node:assert";
import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { isUtf8 } from "node:buffer";
import channels from "node:diagnostics_channel";
import EventEmitter, { errorMonitor, on, once } from "node:events";
import { BlockList, isIP } from "node:net";
import path from "node:path";
import querystring from "node:querystring";
import { StringDecoder } from "node:string_decoder";
import { setTimeout as sleep } from "node:timers/promises";
import url from "node:url";
import util from "node:util";

import { outcome } from "./common.js";

const ENCODINGS = ["utf8", "UTF-8", "latin1", "ascii", "hex", "base64", "base64url", "utf16le", "nonsense"];

export function buffersConvertText() {
  const texts = ["", "Zoë 🦀", "\ud83d!", "\ufeffa", "0aFf1z", "abc", "a-_ b\n+/==x", "QQ"];
  const bytes = [[], [0xef, 0xbb, 0xbf, 0x61], [0xff, 0xfe, 0x3e, 0xe2, 0x82], [0xf0, 0x9f, 0xa6, 0x80]];
  return ENCODINGS.map((encoding) => [
    Buffer.isEncoding(encoding),
    texts.slice(1).map((text) => outcome(() => Buffer.from(text, encoding).join())),
    bytes
      .slice(1)
      .map((list) =>
        outcome(() => [...Buffer.from(list).toString(encoding)].map((character) => character.codePointAt(0))),
      ),
  ]);
}

export function buffersShareSearchAndWrite() {
  const buffer = Buffer.alloc(12, "ab");
  buffer.slice(2, 4).fill(0);
  buffer.subarray(-2).writeUint16BE(0x7a7a);
  return [
    buffer.toString("latin1"),
    [buffer.write("éé", 9), buffer.write("ffff", "hex"), buffer.write("xyz", 4, 2), buffer.toString("hex", -1, 99)],
    [
      buffer.indexOf("xy"),
      buffer.indexOf(new Uint8Array([0, 0])),
      buffer.indexOf(""),
      buffer.lastIndexOf(0),
      buffer.includes("q"),
    ],
    [
      Buffer.isBuffer(buffer.subarray(1)),
      Buffer.byteLength("🦀"),
      buffer.readBigUint64LE(0).toString(),
      isUtf8(buffer),
      buffer.latin1Slice(4, 6),
    ],
    [
      buffer.lastIndexOf("ab"),
      buffer.lastIndexOf("ab", -99),
      buffer.indexOf("b", -3),
      buffer.indexOf("7879", "hex"),
      buffer.indexOf("zzz"),
    ],
    [
      Buffer.alloc(11).fill("abc", 1, 9),
      Buffer.alloc(3, "ffee", "hex"),
      Buffer.alloc(2, 257),
      Buffer.from("ab").fill(""),
    ],
    Buffer.concat([buffer, new Uint8Array([1])], 14),
    Buffer.from(new Uint16Array([1, 258]).buffer, 1, 2),
    [() => Buffer.from(5), () => buffer.write("a", 13), () => Buffer.allocUnsafe(-1)].map(outcome),
  ];
}

export function decodersKeepCharactersWhole() {
  return ["utf8", "utf16le", "base64", "base64url", "hex"].map((encoding) => {
    const decoder = new StringDecoder(encoding);
    const bytes = Buffer.from("a€🦀?>", encoding === "utf16le" ? encoding : "utf8");
    return [...bytes].map((byte) => decoder.write(new Uint8Array([byte]))).join("") + decoder.end();
  });
}

export async function eventsCanBeAwaited() {
  function Old() {
    EventEmitter.call(this);
  }
  util.inherits(Old, EventEmitter);
  const [emitter, seen] = [new Old(), []];
  emitter.on(errorMonitor, (error) => seen.push(error.message));
  const [first, all] = [once(emitter, "n"), on(emitter, "n")];
  emitter.emit("n", 1, 2);
  emitter.emit("n", 3);
  emitter.emit("error", new RangeError("bad"));
  seen.push(
    await outcome(async () => {
      for await (const values of all) seen.push(values);
    }),
  );
  const aborted = await outcome(() => once(emitter, "n", { signal: AbortSignal.abort() }));
  return [
    await first,
    seen,
    aborted,
    emitter.listenerCount("n"),
    outcome(() => emitter.emit("error", new TypeError())),
  ];
}

export async function callbacksRunInNodesOrder() {
  const seen = [];
  await new Promise(setImmediate);
  await new Promise((resolve) =>
    setTimeout(() => {
      setImmediate(() => resolve(seen.push("immediate")));
      Promise.resolve().then(() => seen.push("promise"));
      process.nextTick((text) => seen.push(text), "tick");
    }),
  );
  return [
    seen,
    await sleep(1, "slept"),
    await util.promisify(setTimeout)(1, "too"),
    await outcome(() => sleep(1e6, 0, { signal: AbortSignal.timeout(1) })),
  ];
}

export async function storesFollowAwaitsAndTimers() {
  const storage = new AsyncLocalStorage();
  const shared = storage.run("other", () => sleep(9));
  const visit = async (delay) => {
    await sleep(delay);
    const inTimer = await new Promise((resolve) =>
      setTimeout(() => process.nextTick(() => resolve(storage.getStore())), delay),
    );
    await inTimer;
    await Promise.reject(new Error()).catch(() => shared);
    await shared;
    for await (const _ of (async function* () {
      yield await sleep(0);
    })());
    return [inTimer, storage.getStore(), AsyncResource.bind(() => storage.getStore())];
  };
  const visits = await Promise.all([storage.run("a", visit, 3), storage.run("b", visit, 1), visit(2)]);
  const seen = [];
  const spin = async () => {
    for (let turn = 0; turn < 3; turn++) seen.push(await turn, storage.getStore());
  };
  await Promise.all([storage.run("c", spin), spin(), storage.run("d", spin)]);
  const isPlain = [shared.constructor === Promise, Promise.resolve(shared) === shared];
  return [visits.map(([inTimer, after, bound]) => [inTimer, after, bound()]), seen, isPlain, storage.getStore()];
}

export async function utilFormatsAndCompares() {
  const cycle = {
    list: [1, "two", 3n],
    map: new Map([[1, new Set("a")]]),
    when: new Date(0),
    bytes: new Uint8Array(2),
  };
  cycle.self = cycle;
  const pairs = [
    [[1], ["1"]],
    [NaN, NaN],
    [new Set([{}, 1]), new Set([1, {}])],
    [new Date(1), new Date(2)],
    [{ a: undefined }, {}],
    [cycle, { ...cycle }],
  ];
  return [
    util.inspect(cycle),
    util.inspect([Buffer.from("hi"), class Cat {}, Symbol("s"), /x/g, { [util.inspect.custom]: () => "mine" }]),
    util.format("%s %d %j %o%%", "a", 1.5, { b: 1 }, "c", null),
    pairs.slice(0, 5).map(([left, right]) => util.isDeepStrictEqual(left, right)),
    [
      util.types.isPromise(sleep(0)),
      util.types.isAsyncFunction(() => {}),
      util.types.isUint8Array(Buffer.alloc(0)),
      util.types.isBoxedPrimitive(1),
    ],
    await util.promisify(util.callbackify(async (number) => number + 1))(1),
  ];
}

export function assertionsThrow() {
  return [
    () => assert(0),
    () => assert.deepEqual({ a: 1 }, { a: "1" }),
    () => assert.deepStrictEqual({ a: 1 }, { a: "1" }),
    () => assert.throws(() => JSON.parse("{"), SyntaxError),
    () => assert.match("abc", /d/),
  ].map(outcome);
}

export function pathsAndUrlsParse() {
  return [
    [
      path.join("/a", "../b", "./c/"),
      path.resolve("/a", "b"),
      path.relative("/a/b", "/a/c"),
      path.parse("/a/b.tar.gz"),
      path.format({ name: "a", ext: "b" }),
    ],
    [path.win32.isAbsolute("C:\\a"), path.win32.parse("C:\\a\\b.txt"), path.posix.basename("/a/b.js", ".js")],
    { ...url.parse("https://u:p@example.com:8/a b?x=1&x=2#h", true) },
    [
      url.format({ protocol: "https", host: "a", query: { b: "é" } }),
      url.format(new URL("https://a/b?c")),
      url.resolve("/a/b", "../c"),
    ],
    [url.fileURLToPath("file:///a%20b"), url.pathToFileURL("/a#b").href, url.domainToASCII("bücher.example")],
    [querystring.stringify({ a: [1, 2], b: "x y" }), querystring.parse("a=1&a=%zz&b=x+y")],
  ];
}

export function addressesAreToldFromNames() {
  const list = new BlockList();
  list.addSubnet("10.0.0.0", 8);
  list.addSubnet("fe80::", 10, "ipv6");
  return [
    [
      "1.2.3.4",
      "1.2.3.04",
      "256.1.1.1",
      "::",
      "::ffff:1.2.3.4",
      "fe80::1%eth0",
      "1::2::3",
      "example.com",
      undefined,
    ].map(isIP),
    [list.check("10.9.8.7"), list.check("11.0.0.0"), list.check("fe80::1", "ipv6"), list.check("::1", "ipv6")],
  ];
}

export async function channelsTraceCalls() {
  const [tracing, seen] = [channels.tracingChannel("work"), []];
  const stages = Object.fromEntries(
    ["start", "end", "asyncStart", "asyncEnd", "error"].map((stage) => [
      stage,
      ({ result }) => seen.push([stage, result]),
    ]),
  );
  tracing.subscribe(stages);
  await tracing.tracePromise(async () => 1, {});
  outcome(() => tracing.traceSync(() => assert.fail(), {}));
  return [seen, tracing.unsubscribe(stages), channels.hasSubscribers("tracing:work:start")];
}

export function theProcessHasVariablesAndClocks() {
  process.env.COUNT = 1;
  const elapsed = process.hrtime(process.hrtime());
  return [
    process.env.GREETING,
    { ...process.env }.COUNT,
    "MISSING" in process.env,
    elapsed[0],
    typeof process.hrtime.bigint(),
    String(process),
  ];
}
