// What a context's jobs take and give, by the task types that `thallo plugin build` writes.
//
// A plugin may use its own task types, which depend on its handlers. So nothing here looks at any task but the one that
// is named: a look at all of them would make a handler's return type depend on itself. The return types of `call` and
// `callAll` are `NoInfer` for the same reason.

import type { ChildError } from "./errors.js";
import type { Options } from "./follow-ups.js";

/** The tasks of a context that was given no types. */
export type UntypedTasks = Record<string, { payload: unknown; result: any }>;

/** The types have no name with a leading dot, so such a task takes any payload. */
export type TaskName<Tasks> = (keyof Tasks & string) | `.${string}`;

type Part<Tasks, Name, Key, Untyped> = Name extends keyof Tasks ? Tasks[Name][Key & keyof Tasks[Name]] : Untyped;

export type PayloadOf<Tasks, Name> = Part<Tasks, Name, "payload", unknown>;
export type ResultOf<Tasks, Name> = Part<Tasks, Name, "result", any>;

/** A handler gets `null` when its job has no payload. */
type IsOptional<Payload> = undefined extends Payload ? true : null extends Payload ? true : false;

/** The arguments after a task's name. */
export type PayloadAnd<Payload, Fields> = true extends IsOptional<Payload>
  ? [payload?: Payload, fields?: Fields]
  : [payload: Payload, fields?: Fields];

/** The payload in an object that stands for a job. */
export type PayloadField<Payload> = true extends IsOptional<Payload> ? { payload?: Payload } : { payload: Payload };

/** A child is always a new job, so it has no option that could make it a duplicate. */
export type ChildOptions = Omit<Options, "id" | "unique" | "uniqueFor" | "debounce" | "debounceMax">;

/** The jobs of `callAll`. */
export type Children<Tasks, Names extends readonly string[]> = {
  [Index in keyof Names]: { task: Names[Index] } & ChildOptions & NoInfer<PayloadField<PayloadOf<Tasks, Names[Index]>>>;
};

/** How a child or a follow-up has ended. */
export type ChildEnd<Result = any> =
  | { id: string; state: "succeeded"; result: Result; error?: undefined }
  | { id: string; state: ChildError["state"]; result?: undefined; error: ChildError };

/** What `callAll` gives: for each job, an end with the result of its task. */
export type ChildEnds<Tasks, Names extends readonly string[]> = {
  -readonly [Index in keyof Names]: ChildEnd<ResultOf<Tasks, Names[Index]>>;
};
