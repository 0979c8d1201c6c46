// From the type of a handler to what its callers may send, and to what they get back once it has been JSON.

import type { BatchHandler } from "../src/batch.js";

export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** The task `Name` of a plugin's module. The default export is `main`. */
export type TaskOf<Module, Name extends string> = string extends keyof Module
  ? Unreadable
  : HandlerTask<Module[Name extends keyof Module ? Name : "default" & keyof Module]>;

/** With `skipLibCheck`, a module that the compiler cannot read is silently `any`, which would pass every payload. */
type Unreadable = { payload: Impossible<"tsc cannot read the plugin's source; JavaScript needs allowJs">; result: unknown };

/**
 * The return type is not inferred in the condition, so the compiler looks at it only when a caller needs `result`.
 * Otherwise a handler that calls its own plugin's tasks would have a return type that depends on itself.
 */
type HandlerTask<Handler> = [Handler] extends [(...args: infer Args) => void]
  ? { payload: Payload<Args>; result: Result<Awaited<Handler extends (...args: never) => infer Returned ? Returned : never>> }
  : [Handler] extends [BatchHandler<infer Item, infer Returned>]
    ? { payload: SentWhole<Item>; result: ItemResult<Awaited<Returned>> }
    : { payload: Impossible<"this export is not a function">; result: unknown };

/** A batch handler that gives no outcomes gives each job `null`. */
type ItemResult<Outcomes> = unknown extends Outcomes
  ? unknown
  : Outcomes extends readonly (infer Outcome)[]
    ? Result<WithoutErrors<Awaited<Outcome>>>
    : null;

/** A result with a `name` and a `message` fits the type `Error` too, but it has no `stack`. */
type WithoutErrors<T> = T extends Error ? ("stack" extends keyof T ? never : T) : T;

/** No value has this type, and the compiler's error shows the reason. */
export interface Impossible<Reason> {
  impossible: Reason & { readonly reason: unique symbol };
}

type AnyFunction = (...args: never[]) => unknown;
type Collection = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>;

type Payload<Args extends unknown[]> = Args["length"] extends 0 | 1 ? undefined : SentWhole<Args[1]>;

/** Only a whole payload can be bytes. */
type SentWhole<T> = unknown extends T ? unknown : T extends Uint8Array ? Uint8Array : Sent<T>;

/** What a caller must send for the handler to get a `T`. JSON cannot give it a `Date`, a `Map` or a method. */
type Sent<T> = unknown extends T
  ? unknown
  : T extends string | number | bigint | boolean | null | undefined
    ? T
    : T extends Date
      ? Impossible<"the handler gets a string here, not a Date">
      : T extends Uint8Array | Collection | AnyFunction | symbol
        ? Impossible<"JSON cannot give the handler this type">
        : T extends readonly unknown[]
          ? number extends T["length"]
            ? readonly Sent<T[number]>[]
            : { readonly [Index in keyof T]: Sent<T[Index]> }
          : { [Key in keyof T]: Sent<T[Key]> };

/** The API shows bytes that happen to be JSON as that JSON. */
type Result<T> = unknown extends T ? unknown : T extends Uint8Array ? Uint8Array | Json : InList<T>;

/** What JSON leaves out of an object, and makes `null` elsewhere. */
type Unwritten = undefined | void | symbol | AnyFunction;

type InList<T> = unknown extends T ? unknown : T extends Unwritten ? null : Received<T>;

/** A `T` after `JSON.stringify` and `JSON.parse`. An integer is a `bigint` only if a number cannot hold it. */
type Received<T> = unknown extends T
  ? unknown
  : T extends string | number | boolean | null
    ? T
    : T extends bigint
      ? number | bigint
      : T extends { toJSON(...args: never[]): infer Written }
        ? Received<Written>
        : T extends Unwritten
          ? never
          : T extends Uint8Array
            ? Record<string, number>
            : T extends Collection | RegExp | ArrayBuffer | Promise<unknown>
              ? Record<string, never>
              : T extends readonly unknown[]
                ? number extends T["length"]
                  ? InList<T[number]>[]
                  : { -readonly [Index in keyof T]: InList<T[Index]> }
                : Flat<RequiredFields<T> & OptionalFields<T>>;

type RequiredFields<T> = {
  -readonly [Key in keyof T as Presence<T, Key> extends "always" ? Key : never]: Received<T[Key]>;
};
type OptionalFields<T> = {
  -readonly [Key in keyof T as Presence<T, Key> extends "maybe" ? Key : never]?: Received<T[Key]>;
};

/** Whether the JSON of an object has this key. */
type Presence<T, Key extends keyof T> = Key extends symbol
  ? "never"
  : unknown extends T[Key]
    ? "always"
    : [T[Key]] extends [Unwritten]
      ? "never"
      : [Extract<T[Key], Unwritten>] extends [never]
        ? "always"
        : "maybe";

type Flat<T> = { [Key in keyof T]: T[Key] } & {};
