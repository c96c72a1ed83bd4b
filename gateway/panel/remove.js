// Remove, which takes two separate presses.

import { h, set } from "./dom.js";
import { icon } from "./icons.js";

// A touch screen does not say that a tap is the second half of a double one.
const DOUBLE_TAP_MS = 500;

export function removeButton({ t, store, actions }, id) {
  let settling = false;
  const label = h("span");
  const element = h("button.remove", { type: "button", onclick, onkeydown }, icon("trash"), label);

  function onclick({ detail: clicks }) {
    if (clicks > 1 || element.getAttribute("aria-disabled") === "true") return;
    settling = true;
    setTimeout(() => {
      settling = false;
      update();
    }, DOUBLE_TAP_MS);
    actions.remove(id);
  }

  function onkeydown(event) {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  }

  function update() {
    const armed = actions.armed === id;
    const waiting = (armed && settling) || actions.busy.has(id) || Boolean(store.outage);
    set(label, { text: t(armed ? "confirmRemove" : "remove") });
    set(element, { "data-armed": armed, "aria-disabled": waiting, hidden: !store.may("remove") });
  }

  return { element, update };
}
