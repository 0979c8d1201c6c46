// The schedules of a fake client. They are recorded and never tick, so only `run` makes a job.

import { NotFound } from "../client/errors.js";
import { fullName, refusal } from "../client/new-job.js";
import { ulid } from "../client/ulid.js";

/** @typedef {Record<string, any> & { name: string, paused: boolean, job: Record<string, any> }} ShownSchedule */

const CHOICES = { overlap: ["skip", "queue", "allow"], missed: ["once", "all", "skip"] };
const NEVER_RUN = { origin: "store", active: false, next_run: null, last_run: null, skipped: 0, node: null };

export class FakeSchedules {
  /** @type {Map<string, ShownSchedule>} */
  #schedules = new Map();
  #store;

  /** @param {(job: object) => { id: string }} store Stores a job that is in the API's form. */
  constructor(store) {
    this.#store = store;
  }

  /** @param {URLSearchParams} filters */
  list(filters) {
    const unknown = [...filters.keys()].find((name) => name !== "prefix");
    if (unknown) throw refusal(`schedules are filtered by prefix, not \`${unknown}\``);
    const names = [...this.#schedules.keys()].filter((name) => name.startsWith(filters.get("prefix") ?? ""));
    return { schedules: names.toSorted().map((name) => this.#schedules.get(name)), next: null };
  }

  /**
   * Answers a request for one schedule.
   * @param {string} name
   * @param {string} action The last part of the path, or else the method.
   * @param {any} body
   */
  answer(name, action, body) {
    if (action === "PUT") return this.#set(name, body);
    const schedule = this.#schedules.get(name);
    if (!schedule) throw new NotFound(`there is no schedule ${name}`, { code: "not_found" });
    if (action === "run") return { id: this.#run(schedule).id };
    if (action === "DELETE") this.#schedules.delete(name);
    else if (action !== "GET") schedule.paused = action === "pause";
    return schedule;
  }

  /**
   * @param {string} name
   * @param {any} given
   */
  #set(name, given) {
    const settings = { zone: "UTC", overlap: "skip", missed: "once", ...given };
    for (const [key, choices] of Object.entries(CHOICES)) {
      if (!choices.includes(settings[key])) throw refusal(`\`${key}\` must be one of ${choices.join(", ")}`);
    }
    const { task, queue = "default" } = settings.job;
    const paused = this.#schedules.get(name)?.paused ?? false;
    const schedule = { name, ...NEVER_RUN, ...settings, paused, task: fullName(task), queue };
    this.#schedules.set(name, schedule);
    return schedule;
  }

  /** @param {ShownSchedule} schedule */
  #run({ name, overlap, job }) {
    const needsGroup = overlap !== "allow" && !job.exclusive;
    const headers = { ...job.headers, scheduled_for: new Date().toISOString() };
    return this.#store({ id: ulid(), ...(needsGroup && { group: `schedule:${name}` }), ...job, headers });
  }
}
