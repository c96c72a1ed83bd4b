// The actions that have failed. Each is told until it is dismissed, or stops being true.

// What a failure can rest on. It is over once one of these has held, and holds no longer.
const GROUNDS = [
  ({ cause }, service) => service?.error && cause.error.includes(service.error),
  ({ cause }, _, store) => store.problem && cause.error.includes(store.problem.error),
  (_, __, store) => store.outage,
  (_, service) => service?.status === "exited",
  ({ route }, service) => route === "start" && service && service.status !== "running",
  ({ route }, service) => route === "stop" && service && service.status !== "stopped",
];

export class Failures {
  #all = new Map();
  #store;

  constructor(store) {
    this.#store = store;
  }

  /** `key` is a service's id, or any other name for what has failed. */
  add(key, route, cause) {
    this.#all.set(key, { route, cause, held: new Set() });
  }

  delete(key) {
    this.#all.delete(key);
  }

  /** `{ route, cause }`, or undefined. */
  get(key) {
    const failure = this.#all.get(key);
    if (!failure) return;
    const service = this.#store.service(key);
    for (const ground of GROUNDS) {
      if (ground(failure, service, this.#store)) failure.held.add(ground);
      else if (failure.held.has(ground)) this.delete(key);
    }
    return this.#all.get(key);
  }
}
