// The panel's entry: it mounts the page in a shadow root, so that neither side's styles reach the other.

import { Actions } from "./actions.js";
import { translator } from "./language.js";
import { page } from "./page.js";

const STYLES = ["theme", "controls", "page", "card", "details", "form", "restarts"];
// Uptimes and countdowns move without any event.
const TICK_MS = 1000;

const sheets = await Promise.all(
  STYLES.map(async (name) => {
    const response = await fetch(new URL(`${name}.css`, import.meta.url));
    return new CSSStyleSheet().replace(await response.text());
  }),
);

/** `openSession(id)` is given only under DSH. Returns a function that unmounts the panel. */
export function mount(host, store, { language, openSession }) {
  const render = () => view.update();
  const actions = new Actions(store, render);
  const view = page({ t: translator(language), store, actions, openSession });
  view.element.lang = language;

  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = sheets;
  root.replaceChildren(view.element);
  render();

  const unsubscribe = store.subscribe(render);
  const ticker = setInterval(() => document.hidden || render(), TICK_MS);
  document.addEventListener("keydown", view.onkeydown);
  return () => {
    document.removeEventListener("keydown", view.onkeydown);
    clearInterval(ticker);
    unsubscribe();
    store.followLog(undefined);
    view.element.remove();
  };
}
