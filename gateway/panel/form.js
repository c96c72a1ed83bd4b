// The dialog that adds a service, or edits one.

import { causeOf, inWords } from "./causes.js";
import { button, h, set, show } from "./dom.js";
import { fields } from "./fields.js";
import { withTilde } from "./format.js";
import { icon } from "./icons.js";
import { notice } from "./notice.js";
import { proposals } from "./proposals.js";
import { hasFailed, isAlive, isConfined } from "./status.js";

// The form's own among the failures. No service has an empty id.
const KEY = "";

export function serviceForm({ t, store, actions, openSession }) {
  /** The service as it was when the form opened, unless it adds one. */
  let edited;
  /** What the fields read then. */
  let initial;
  /** Counts the openings, so that a late answer leaves the next form alone. */
  let opening = 0;
  let searched;
  /** Who asks for the edited service by its name. */
  let mentions;
  /** A new service was begun and not added, so what was typed is kept for the next opening. */
  let hasDraft = false;
  let waiting = false;

  const found = proposals(t, { find, fill, addAll });
  const inputs = fields(t, found.element);
  const title = h("h2");
  const suggestions = h("datalist", { id: "directories" });
  const consequence = h("p.hint");
  const failure = notice(t);
  const editOther = button(".outline", {}, () => open(other(), changes()));
  failure.element.append(editOther);
  const submit = h("button.primary", { type: "submit" });
  const close = button(".icon", { "aria-label": t("close") }, () => element.close(), icon("close"));
  const form = h(
    "form",
    { onsubmit, oninput: update, onchange: update },
    inputs.element,
    suggestions,
    h("div.finish", {}, consequence, failure.element, submit),
  );
  const element = h("dialog", {}, h("div.heading", {}, title, close), form);

  /** The service that is in the way of a new one. */
  const other = () => store.service(actions.failures.get(KEY)?.cause.values?.id);
  const shortened = (definition) => ({ ...definition, dir: withTilde(definition.dir, store.host.home) });

  function open(service, typed) {
    const directories = new Set(store.services?.flatMap(({ project, dir }) => [project, dir]));
    suggestions.replaceChildren(...[...directories].map((value) => h("option", { value })));
    [edited, waiting, mentions] = [service, false, undefined];
    opening += 1;
    if (service) findMentions(service);
    if (service || !hasDraft) load(service, typed);
    hasDraft = !service;
    const heading = service ? t("edit.title", service) : t("add");
    set(title, { text: heading });
    set(element, { "aria-label": heading });
    actions.dismiss(KEY);
    actions.disarm();
    if (!element.open) element.showModal();
    update();
    inputs.focus(service?.cause?.field ?? (service?.kind === "spawned" ? "cmd" : "dir"));
  }

  function load(service, typed) {
    const stored = service ? shortened(service) : {};
    inputs.prepare({ isEdit: Boolean(service), canWake: Boolean(openSession && service?.sessionId) });
    inputs.write(stored);
    initial = inputs.read();
    inputs.write({ ...stored, ...typed });
    found.reset({ mayAddAll: !service });
  }

  async function findMentions({ id }) {
    const mine = opening;
    // What keeps this from being answered will show when the form is saved.
    const answer = await store.ask("mentions", { id }).catch(() => undefined);
    if (mine !== opening) return;
    mentions = answer;
    update();
  }

  function changes() {
    const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(initial[name]);
    return Object.fromEntries(Object.entries(inputs.read()).filter(differs));
  }

  /** Gives what `work` gives; or nothing, and then the form says why. */
  async function attempt(route, work) {
    if (waiting) return;
    const mine = opening;
    waiting = true;
    actions.dismiss(KEY);
    let answer;
    let cause;
    try {
      answer = await work();
    } catch (error) {
      cause = causeOf(error);
    }
    if (mine !== opening) return;
    waiting = false;
    if (cause) actions.failures.add(KEY, route, cause);
    if (cause && !element.open) element.showModal();
    update();
    if (cause?.field) inputs.focus(cause.field);
    return answer;
  }

  function onsubmit(event) {
    event.preventDefault();
    return edited ? save() : create();
  }

  async function create() {
    const answer = await attempt("create", () => store.act("create", { ...changes(), distinct: true }));
    if (!answer) return;
    const { id } = answer.service;
    showCard(id, { withLog: true });
    // Started apart, so that a failure shows on its card, next to its log.
    await actions.run("start", id);
    // A failure makes the card taller.
    if (actions.expanded === id && actions.failures.get(id)) actions.seek(id);
  }

  async function save() {
    const { id } = edited;
    const start = hasFailed(edited) || undefined;
    const answer = await attempt("edit", async () => {
      const changed = changes();
      if (Object.keys(changed).length === 0) return start ? ask("start", { id }) : {};
      // Left out, these two would be dropped if the service gets another sandbox.
      const { env, envFile } = inputs.read();
      return ask("edit", { id, env, envFile, ...changed, start, distinct: true });
    });
    if (!answer) return;
    actions.failures.delete(id);
    actions.startsFailed(answer.failure ? { [id]: answer.failure } : {});
    showCard(id, { withLog: Boolean(answer.failure) });
  }

  /** A start that fails is the card's to tell, next to its log. */
  async function ask(route, body) {
    try {
      return await store.act(route, body);
    } catch (error) {
      if (route === "start" || error.cause?.saved) return { failure: causeOf(error) };
      throw error;
    }
  }

  async function find() {
    const dir = inputs.directory();
    const answer = await attempt("find", () => store.ask("find", { dir }));
    if (answer) searched = dir;
    return answer?.services;
  }

  function fill(definition) {
    inputs.adopt({ ...shortened(definition), name: (edited ?? definition).name });
    update();
  }

  async function addAll() {
    const answer = await attempt("create", () => store.act("dev", { dir: searched }));
    if (!answer) return;
    actions.startsFailed(answer.failures);
    for (const { id } of answer.services) actions.touched.add(id);
    const [failed] = Object.keys(answer.failures);
    showCard(failed ?? answer.services[0].id, { withLog: Boolean(failed) });
  }

  function showCard(id, { withLog }) {
    hasDraft = false;
    element.close();
    if (withLog && actions.expanded !== id) actions.expand(id);
    actions.seek(id, { focus: true });
  }

  function describeConsequence() {
    const gets = edited && !isConfined(edited) ? "form.getsSandbox" : "form.sandbox";
    const sandbox = openSession && inputs.kind() === "spawned" && t(gets);
    const restarts = edited && isAlive(edited) && t("form.restarts");
    return [edited && describeRenaming(), restarts, sandbox].filter(Boolean).join(" ");
  }

  function describeRenaming() {
    const { name } = edited;
    if (inputs.name() === name || !mentions?.names.length) return;
    return t("form.renames", { name, names: mentions.names.join(", "), variable: `$${mentions.variable}` });
  }

  function update() {
    if (!element.open) return;
    const failed = actions.failures.get(KEY);
    const inTheWay = !edited && other();
    const label = !edited ? "add.submit" : hasFailed(edited) ? "edit.start" : "edit.submit";
    failure.update(failed && t(`failed.${failed.route}`), inWords(t, failed?.cause));
    show(editOther, inTheWay ? t("edit.title", inTheWay) : "");
    show(consequence, describeConsequence());
    set(submit, { text: t(label), "aria-disabled": waiting });
  }

  return { element, update, edit: open, add: () => open() };
}
