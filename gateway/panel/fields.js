// The form's fields, and the definition of a service that they stand for. The nursery judges the values.

import { h, set } from "./dom.js";
import { icon } from "./icons.js";
import { variablesAsText, variablesIn } from "./variables.js";

const VERBATIM = { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: "false" };
// Each kind of `ready`, with an example of its text if it takes one.
const READY = { port: "", http: "/health", log: "ready", start: "", exit: "" };
const TEXTS = ["dir", "cmd", "entry", "name", "path", "envFile", "wakeOn"];
const SWITCHES = { autoStart: false, keepAlive: false, onDemand: false, inject: true, wake: false };
// The nursery takes an empty text for one that is left out, so these stand for "none".
const CLEARED = { path: "/", entry: "index.html" };

/** `aside` goes below the directory and the command. */
export function fields(t, aside) {
  const controls = {};
  const control = (tag, name, attributes, ...children) => {
    controls[name] = h(tag, { name, ...attributes }, ...children);
    return controls[name];
  };
  const field = (label, tag, name, attributes, ...children) =>
    h("label.field", {}, t(label), control(tag, name, { ...VERBATIM, ...attributes }, ...children));
  const choice = (label, name) =>
    h("label.choice", {}, t(label), control("input.switch", name, { type: "checkbox", role: "switch" }));

  const kinds = ["spawned", "static"].map((value) => h("input", { type: "radio", name: "kind", value }));
  const readyOptions = Object.keys(READY).map((value) => h("option", { value }, t(`ready.${value}`)));
  const readyText = control("input", "readyText", { ...VERBATIM, "aria-label": t("form.readyText") });
  const condition = field("form.ready", "select", "ready", {}, ...readyOptions);
  condition.append(h("span.arrow", {}, icon("chevron")));
  const command = { required: true, rows: 1, placeholder: "npm run dev -- --port $PORT", onkeydown };
  const forCommands = [
    h("fieldset", {}, field("command", "textarea", "cmd", command), h("p.hint", {}, t("form.port"))),
    h(
      "fieldset",
      {},
      h("div.pair", {}, condition, readyText),
      field("form.env", "textarea", "env", { rows: 2, placeholder: "API_URL=http://localhost:$PORT_API" }),
      field("form.envFile", "input", "envFile", { placeholder: ".env" }),
      choice("form.keepAlive", "keepAlive"),
    ),
  ];
  const forSites = h("fieldset", {}, field("entry", "input", "entry", { placeholder: CLEARED.entry }));
  const forSessions = h("fieldset", {}, choice("form.wake", "wake"), field("form.wakeOn", "input", "wakeOn"));
  const more = h(
    "details",
    {},
    h("summary", {}, t("form.more"), icon("chevron")),
    h(
      "fieldset",
      {},
      field("after", "input", "after", { placeholder: "api, db" }),
      forCommands[1],
      choice("form.onDemand", "onDemand"),
      choice("form.inject", "inject"),
      forSessions,
    ),
  );
  const element = h(
    "fieldset",
    { onchange: showRelevant },
    h(
      "div.segments",
      { role: "radiogroup", "aria-label": t("form.kind") },
      ...kinds.map((radio) => h("label", {}, radio, t(`form.${radio.value}`))),
    ),
    field("directory", "input", "dir", { required: true, list: "directories", placeholder: "~/my-app" }),
    forCommands[0],
    forSites,
    aside,
    h(
      "div.pair",
      {},
      field("form.name", "input", "name", { placeholder: t("form.optional") }),
      field("form.path", "input", "path", { placeholder: CLEARED.path }),
    ),
    choice("autoStart", "autoStart"),
    more,
  );

  const kind = () => kinds.find(({ checked }) => checked).value;
  const switches = () => Object.fromEntries(Object.keys(SWITCHES).map((it) => [it, controls[it].checked]));
  const offer = (part, wanted) => set(part, { hidden: !wanted, disabled: !wanted });

  function showRelevant() {
    for (const part of forCommands) offer(part, kind() === "spawned");
    offer(forSites, kind() === "static");
    offer(readyText, READY[controls.ready.value]);
    set(readyText, { placeholder: READY[controls.ready.value] });
  }

  function write(definition) {
    const { kind = "spawned", ready = "", after = [], env = {} } = definition;
    const [awaited, ...text] = ready.split(":");
    for (const radio of kinds) radio.checked = radio.value === kind;
    for (const name of TEXTS) controls[name].value = definition[name] ?? "";
    for (const [name, usual] of Object.entries(SWITCHES)) controls[name].checked = definition[name] ?? usual;
    controls.ready.value = awaited in READY ? awaited : "port";
    readyText.value = text.join(":");
    controls.after.value = after.join(", ");
    controls.env.value = variablesAsText(env);
    // Variables can run code, so nobody is to save them unseen.
    more.open = Boolean(controls.env.value || definition.envFile || ready || after.length > 0);
    showRelevant();
  }

  /** Only the fields that are on offer. */
  function read() {
    const { ready, after, env } = controls;
    const all = {
      ...Object.fromEntries(TEXTS.map((name) => [name, controls[name].value.trim() || CLEARED[name] || ""])),
      ...switches(),
      ready: READY[ready.value] ? `${ready.value}:${readyText.value.trim()}` : ready.value,
      after: after.value.split(/[,，]/).flatMap((name) => name.trim() || []),
      env: kind() === "spawned" && variablesIn(env.value),
    };
    const offered = Object.entries(all).filter(([name]) => controls[name].matches(":enabled"));
    return { kind: kind(), ...Object.fromEntries(offered) };
  }

  return {
    element,
    read,
    write,
    /** Takes what a project's files say, and keeps the settings on which they have no say. */
    adopt: (definition) => write({ ...switches(), wakeOn: controls.wakeOn.value, ...definition }),
    directory: () => controls.dir.value.trim(),
    name: () => controls.name.value.trim(),
    kind,
    prepare({ isEdit, canWake }) {
      set(controls.name, { required: isEdit });
      offer(forSessions, canWake);
    },
    focus(name) {
      const wanted = name === "ready" && !readyText.disabled ? readyText : controls[name];
      more.open ||= more.contains(wanted);
      wanted.focus();
    },
  };
}

/** A command may have several lines, but seldom has. Shift+Enter begins another. */
function onkeydown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
