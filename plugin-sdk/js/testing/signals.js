// The signals that a job has been sent, and an attempt's use of them.

import { encoder, fromJson } from "../src/codec.js";
import { Invalid, TooLarge } from "../src/errors.js";
import { OVERHEAD } from "./effects.js";
import { checkName, checkSize, LONGEST, size } from "./rules.js";

/** @import { Reception } from "thallo:plugin/signals@1.1.0" */
/** @import { Budget, PendingFollowUps, Steps } from "./effects.js" */

/** This many for a job to take in its life, and for one attempt to send. */
const MAX_SIGNALS = 1000;
const MAX_INBOX_BYTES = 16 << 20;

/** @typedef {{ id: string, name: string, value: Uint8Array }} Signal */

/**
 * Gives a signal's value as a node keeps it.
 * @param {string} name
 * @param {Uint8Array} value
 */
export function checkSignal(name, value) {
  checkName("signal name", name);
  if (value.length === 0) return encoder.encode("true");
  const bytes = checkSize("the signal's value", value);
  if (fromJson(bytes, "the signal's value") !== null) return bytes;
  throw new Invalid("a signal's value cannot be `null`, which a handler could not tell from a timeout");
}

/** One job's signals, and the deadlines of its waits for them. */
export class Inbox {
  /**
   * For each name, the signals in the order of their arrival, and each `receive` that an attempt has reached.
   * @type {Map<string, { signals: { at: number, value: Uint8Array }[], receives: { deadline: number, hasTimedOut: boolean }[] }>}
   */
  #names = new Map();
  #count = 0;
  #bytes = 0;

  /**
   * Gives false if the job can take no more.
   * @param {string} name
   * @param {Uint8Array} value
   * @param {number} now
   */
  add(name, value, now) {
    if (this.#count === MAX_SIGNALS || this.#bytes + value.length > MAX_INBOX_BYTES) return false;
    this.#count++;
    this.#bytes += value.length;
    this.#under(name).signals.push({ at: now, value });
    return true;
  }

  /**
   * What an attempt's `receive` of that name gets, if `index` others have come before it.
   * @param {string} name
   * @param {number} index
   * @param {number} timeout
   * @param {number} now
   * @returns {Reception | import("./effects.js").Suspension}
   */
  receive(name, index, timeout, now) {
    const { signals, receives } = this.#under(name);
    const receive = (receives[index] ??= { deadline: now + timeout, hasTimedOut: false });
    const taken = receives.slice(0, index).filter(({ hasTimedOut }) => !hasTimedOut).length;
    const next = signals.at(taken);
    receive.hasTimedOut ||= next ? next.at > receive.deadline : now >= receive.deadline;
    if (receive.hasTimedOut) return { tag: "timed-out" };
    if (next) return { tag: "value", val: next.value };
    return { reason: "signal", name, until: receive.deadline, isOver: () => signals.length > taken };
  }

  copy() {
    const copy = new Inbox();
    [copy.#names, copy.#count, copy.#bytes] = [structuredClone(this.#names), this.#count, this.#bytes];
    return copy;
  }

  /** @param {string} name */
  #under(name) {
    const kept = this.#names.get(name) ?? { signals: [], receives: [] };
    this.#names.set(name, kept);
    return kept;
  }
}

/** The interface `signals` of the WIT. */
export class PendingSignals {
  /**
   * All that the attempt has sent. One whose target was unknown at that moment is never delivered.
   * @type {(Signal & { isKnown: boolean })[]}
   */
  sent = [];
  /** @type {Map<string, number>} How many times the attempt has received under each name. */
  #received = new Map();
  #inbox;
  #steps;
  #followUps;
  #budget;
  #node;

  /**
   * @param {Inbox} inbox
   * @param {Steps} steps
   * @param {PendingFollowUps} followUps
   * @param {Budget} budget
   * @param {import("./attempt.js").Surroundings} node
   */
  constructor(inbox, steps, followUps, budget, node) {
    this.#inbox = inbox;
    this.#steps = steps;
    this.#followUps = followUps;
    this.#budget = budget;
    this.#node = node;
  }

  /**
   * @param {string} name
   * @param {bigint | undefined} timeout
   * @returns {Reception}
   */
  receive(name, timeout) {
    checkName("signal name", name);
    if (this.#steps.suspension) return { tag: "must-wait" };
    this.#steps.beginWait("wait for a signal");
    const index = this.#received.get(name) ?? 0;
    this.#received.set(name, index + 1);
    const ms = timeout === undefined ? Infinity : Math.min(Number(timeout), LONGEST);
    const received = this.#inbox.receive(name, index, ms, this.#node.now.getTime());
    if ("val" in received) this.#budget.spend(received.val.length);
    if ("tag" in received) return received;
    this.#steps.suspension = received;
    return { tag: "must-wait" };
  }

  /**
   * @param {string} id
   * @param {string} name
   * @param {Uint8Array} bytes
   */
  send(id, name, bytes) {
    this.#steps.refuseInside("send a signal");
    const [target, value] = [checkName("job id", id), checkSignal(name, bytes)];
    if (this.sent.length === MAX_SIGNALS) throw new TooLarge(`the job is past the limit of ${MAX_SIGNALS} signals sent`);
    const task = this.#node.taskOf(target) ?? this.#followUps.taskOf(target);
    if (task !== undefined) this.#followUps.checkGrant({ task }, "signal to a job");
    this.#budget.spend(size(id + name) + value.length + OVERHEAD);
    this.sent.push({ id, name, value, isKnown: task !== undefined });
    this.#steps.hasSentSignal = true;
  }
}
