// The panel inside DSH, as the plugin's `client.js` uses it.

import { Api } from "./api.js";
import { mount } from "./panel.js";
import { Store } from "./store.js";

/** The countdown outside the panel, `restarts.overlay.js`, shares it. */
export const store = new Store(new Api());

/** Reports how many services run, until the function that it returns is called. */
export function watchRunning(report) {
  return store.subscribe(() => report(store.running), { brief: true });
}

export function show(host, options) {
  return mount(host, store, options);
}
