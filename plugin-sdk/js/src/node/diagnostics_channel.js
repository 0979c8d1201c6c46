// Channels between libraries. Node's own modules publish nothing here.

/** @type {Map<string | symbol, Channel>} */
const channels = new Map();
const STAGES = /** @type {const} */ (["start", "end", "asyncStart", "asyncEnd", "error"]);

export class Channel {
  /** @type {Function[]} */
  #subscribers = [];
  /** @type {Map<any, Function>} Each AsyncLocalStorage, with what makes its store from a message. */
  #stores = new Map();

  /** @param {string | symbol} name */
  constructor(name) {
    this.name = name;
  }

  get hasSubscribers() {
    return this.#subscribers.length + this.#stores.size > 0;
  }

  /** @param {Function} subscriber */
  subscribe(subscriber) {
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  /** @param {Function} subscriber */
  unsubscribe(subscriber) {
    const found = this.#subscribers.indexOf(subscriber);
    this.#subscribers = this.#subscribers.filter((_, at) => at !== found);
    return found >= 0;
  }

  /** @param {unknown} message */
  publish(message) {
    for (const subscriber of this.#subscribers) subscriber(message, this.name);
  }

  /** @type {(storage: unknown, transform?: (message: unknown) => unknown) => void} */
  bindStore(storage, transform = (/** @type {unknown} */ message) => message) {
    this.#stores.set(storage, transform);
  }

  /** @param {unknown} storage */
  unbindStore(storage) {
    return this.#stores.delete(storage);
  }

  /** @type {(message: unknown, work: Function, self?: unknown, ...values: unknown[]) => any} */
  runStores(message, work, self, ...values) {
    let run = () => {
      this.publish(message);
      return work.apply(self, values);
    };
    for (const [storage, transform] of this.#stores) {
      const inner = run;
      run = () => storage.run(transform(message), inner);
    }
    return run();
  }
}

class TracingChannel {
  /** @param {any} source A name, or the five channels. */
  constructor(source) {
    /** @type {Channel[]} */
    const stages = STAGES.map((stage) =>
      typeof source === "string" ? channel(`tracing:${source}:${stage}`) : source[stage],
    );
    this.start = stages[0];
    this.end = stages[1];
    this.asyncStart = stages[2];
    this.asyncEnd = stages[3];
    this.error = stages[4];
  }

  get hasSubscribers() {
    return STAGES.some((stage) => this[stage].hasSubscribers);
  }

  /** @param {Record<string, Function>} subscribers */
  subscribe(subscribers) {
    for (const stage of STAGES) if (subscribers[stage]) this[stage].subscribe(subscribers[stage]);
  }

  /** @param {Record<string, Function>} subscribers */
  unsubscribe(subscribers) {
    return STAGES.map((stage) => !subscribers[stage] || this[stage].unsubscribe(subscribers[stage])).every(Boolean);
  }

  /** @type {(work: Function, trace?: any, self?: unknown, ...values: unknown[]) => any} */
  traceSync(work, trace = {}, self, ...values) {
    return this.#trace(trace, () => (trace.result = work.apply(self, values)));
  }

  /** @type {(work: Function, trace?: any, self?: unknown, ...values: unknown[]) => Promise<unknown>} */
  tracePromise(work, trace = {}, self, ...values) {
    return this.#trace(trace, () =>
      Promise.resolve(work.apply(self, values)).then(
        (result) => this.#settle(trace, { result }, () => result),
        (error) => this.#settle(trace, { error }, () => Promise.reject(error)),
      ),
    );
  }

  /** @type {(work: Function, position?: number, trace?: any, self?: unknown, ...values: any[]) => any} */
  traceCallback(work, position = -1, trace = {}, self, ...values) {
    const callback = values.at(position);
    values.splice(position, 1, (/** @type {unknown[]} */ ...outcome) =>
      this.#settle(trace, outcome[0] ? { error: outcome[0] } : { result: outcome[1] }, () => callback(...outcome)),
    );
    return this.#trace(trace, () => work.apply(self, values));
  }

  /** @type {(trace: any, work: () => unknown) => any} */
  #trace(trace, work) {
    return this.start.runStores(trace, () => {
      try {
        return work();
      } catch (error) {
        this.error.publish(Object.assign(trace, { error }));
        throw error;
      } finally {
        this.end.publish(trace);
      }
    });
  }

  /** @type {(trace: any, outcome: object, next: () => unknown) => unknown} */
  #settle(trace, outcome, next) {
    Object.assign(trace, outcome);
    if ("error" in outcome) this.error.publish(trace);
    try {
      return this.asyncStart.runStores(trace, next);
    } finally {
      this.asyncEnd.publish(trace);
    }
  }
}

/** @param {string | symbol} name */
export function channel(name) {
  const found = channels.get(name) ?? new Channel(name);
  channels.set(name, found);
  return found;
}

/** @param {string | symbol} name */
export const hasSubscribers = (name) => channels.get(name)?.hasSubscribers ?? false;
/** @type {(name: string | symbol, subscriber: Function) => void} */
export const subscribe = (name, subscriber) => channel(name).subscribe(subscriber);
/** @type {(name: string | symbol, subscriber: Function) => boolean} */
export const unsubscribe = (name, subscriber) => channel(name).unsubscribe(subscriber);
/** @param {unknown} source */
export const tracingChannel = (source) => new TracingChannel(source);

export default { Channel, channel, hasSubscribers, subscribe, unsubscribe, tracingChannel };
