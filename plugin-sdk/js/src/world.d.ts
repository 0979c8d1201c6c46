// plugin.wit, as engine/values.js presents it. A function that gives a WIT `result` throws its error.

/// <reference lib="esnext.disposable" />

// The build writes these four.
declare module "thallo-named" {}
declare module "thallo-globals" {}
declare module "thallo-plugin" {}
declare module "thallo-exports" {
  export const signatures: [string, import("./engine/layout.js").Signature][];
}

declare module "thallo:plugin/batch@1.1.0" {
  type Outcome = { tag: "succeeded"; val: Uint8Array } | import("./failure.js").Failure;
  export function declare(task: string): void;
  export function items(): { job: import("thallo:plugin/job@1.1.0").Info; payload: Uint8Array }[];
  export function enqueue(index: number, job: string, payload: Uint8Array): string;
  export function finish(outcomes: Outcome[]): void;
}

declare module "thallo:plugin/calls@1.1.0" {
  type Message = { url: string; headers: [string, string][]; body: Uint8Array };
  export type Download = { head: Message & { status: number }; body: number; redirected: boolean };
  export function startDownload(
    request: Message & { method: string },
    redirects: "follow-as-browser" | "manual",
  ): number;
  export function finish(id: number): { tag: "download"; val: Download };
  export function cancel(id: number): void;
}

declare module "thallo:plugin/children@1.1.0" {
  export type Child = { job: string; payload: Uint8Array };
  export type Ended = { id: string; state: "succeeded" | "dead" | "cancelled" | "duplicate"; value: Uint8Array };
  export function call(name: string, children: Child[]): Ended[] | undefined;
  export function results(start: bigint): Ended[];
}

declare module "thallo:plugin/codecs@1.1.0" {
  export type Format = "gzip" | "zlib" | "raw";
  export type Flush = "none" | "sync" | "full" | "finish";
  export type Converted = { consumed: number; output: Uint8Array; hasEnded: boolean };
  export function open(options: { format: Format; level?: number; windowBits: number; dictionary: Uint8Array }): number;
  export function convert(id: number, input: Uint8Array, flush: Flush, limit: number): Converted;
  export function close(id: number): void;
  export function md5(bytes: Uint8Array): Uint8Array;
  export function crc32(bytes: Uint8Array, previous: number): number;
}

declare module "thallo:plugin/instance@1.1.0" {
  export function retire(): void;
}

declare module "thallo:plugin/poll@1.1.0" {
  type Events = { id: number; readable: boolean; writable: boolean };
  export function wait(wanted: Events[], timeoutNs?: bigint): Events[];
  export function monotonicNs(): bigint;
}

declare module "thallo:plugin/streams@1.1.0" {
  export type TlsOptions = {
    serverName?: string;
    verification: "full" | "authority" | "none";
    authorities?: string;
    identity?: string;
    alpn: string[];
  };
  export type TlsSession = { version: string; cipher: string; alpn?: string; certificate: Uint8Array };
  export function connect(host: string, port: number): number;
  export function startTls(id: number, options: TlsOptions): void;
  export function isConnected(id: number): boolean;
  export function session(id: number): TlsSession | undefined;
  export function read(id: number, limit: number): Uint8Array | undefined;
  export function write(id: number, bytes: Uint8Array): number;
  export function shutdown(id: number): void;
  export function close(id: number): void;
}

declare module "thallo:plugin/clock@1.1.0" {
  export function nowMs(): bigint;
}

declare module "thallo:plugin/env@1.1.0" {
  export function get(name: string): string;
}

declare module "thallo:plugin/follow-ups@1.1.0" {
  export function enqueue(job: string, payload: Uint8Array): string;
  // oxlint-disable-next-line no-thenable -- It has this name in the WIT.
  export function then(job: string, payload: Uint8Array): string;
  export function parent(): string | undefined;
  export function awaited(): Record<"succeeded" | "dead" | "cancelled" | "duplicates", bigint> | undefined;
}

declare module "thallo:plugin/http@1.1.0" {
  type Message = { url: string; headers: [string, string][]; body: Uint8Array };
  export function send(request: Message & { method: string; timeoutMs?: bigint }): Message & { status: number };
}

declare module "thallo:plugin/job@1.1.0" {
  export type Info = {
    id: string;
    task: string;
    queue: string;
    attempt: number;
    maxAttempts: number;
    group?: string;
    headers: [string, string][];
  };
  export function current(): Info;
}

declare module "thallo:plugin/log@1.1.0" {
  export function write(level: "error" | "warn" | "info" | "debug" | "trace", message: string): void;
}

declare module "thallo:plugin/progress@1.1.0" {
  export function report(done: bigint, total: bigint): void;
}

declare module "thallo:plugin/redis@1.1.0" {
  type Item =
    | { tag: "nil" }
    | { tag: "integer"; val: bigint }
    | { tag: "bytes"; val: Uint8Array }
    | { tag: "array"; val: number };
  export function command(server: string, words: Uint8Array[]): Item[];
}

declare module "thallo:plugin/secrets@1.1.0" {
  export function hmac(secret: string, algorithm: string, bytes: Uint8Array): Uint8Array;
}

declare module "thallo:plugin/signals@1.1.0" {
  export type Reception = { tag: "value"; val: Uint8Array } | { tag: "timed-out" } | { tag: "must-wait" };
  export function receive(name: string, timeoutMs?: bigint): Reception;
  export function send(id: string, name: string, value: Uint8Array): void;
}

declare module "thallo:plugin/sql@1.1.0" {
  export type Value =
    | { tag: "null" }
    | { tag: "boolean"; val: boolean }
    | { tag: "integer"; val: bigint }
    | { tag: "real"; val: number }
    | { tag: "text"; val: string }
    | { tag: "bytes"; val: Uint8Array }
    | { tag: "json"; val: string };
  export type Rows = { columns: string[]; rows: Value[][] };
  export interface Transaction extends Disposable {
    query(statement: string, parameters: Value[]): Rows;
    execute(statement: string, parameters: Value[]): bigint;
    commit(): void;
    rollback(): void;
  }
  export function query(database: string, statement: string, parameters: Value[]): Rows;
  export function execute(database: string, statement: string, parameters: Value[]): bigint;
  export function begin(database: string): Transaction;
}

declare module "thallo:plugin/sql-once@1.1.0" {
  type Transaction = import("thallo:plugin/sql@1.1.0").Transaction;
  type Begun = { tag: "saved"; val: Uint8Array } | { tag: "open"; val: Transaction };
  export function begin(database: string, name: string): Begun;
  export function commit(transaction: Transaction, value: Uint8Array): void;
}

declare module "thallo:plugin/state@1.1.0" {
  export function get(key: string): Uint8Array | undefined;
  export function set(key: string, value: Uint8Array): void;
  function remove(key: string): void;
  export { remove as delete };
}

declare module "thallo:plugin/steps@1.1.0" {
  export function save(name: string, value: Uint8Array): void;
}

declare module "thallo:plugin/tenant@1.1.0" {
  export function current(): string | undefined;
  export function throttle(): void;
}

declare module "thallo:plugin/workflow@1.1.0" {
  export function beginStep(name: string): Uint8Array | undefined;
  export function enterStep(name: string): void;
  export function leaveStep(name: string): void;
  export function wait(name: string, ms: bigint): bigint;
}

declare module "wasi:random/random@0.2.6" {
  export function getRandomBytes(length: bigint): Uint8Array;
}
