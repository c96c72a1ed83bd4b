// What `dev` finds in the form's directory: one service fills the form, and several are offered.

import { button, h, set, show } from "./dom.js";
import { joined } from "./format.js";
import { icon } from "./icons.js";

/** `form` has `find()`, which gives the services or nothing, `fill(service)` and `addAll()`. */
export function proposals(t, form) {
  let mayAddAll;
  const ask = button(".link", {}, look, icon("search"), t("find"));
  const list = h("div.found");
  const addAll = button(".outline", {}, form.addAll);
  const source = h("p.hint", { role: "status" });
  const element = h("div.proposals", {}, ask, list, addAll, source);

  async function look() {
    offer([]);
    set(ask, { "aria-disabled": true });
    const services = (await form.find()) ?? [];
    set(ask, { "aria-disabled": false });
    if (services.length === 1) choose(services[0]);
    else offer(services);
  }

  function offer(services) {
    list.replaceChildren(...services.map(proposal));
    set(list, { hidden: services.length === 0 });
    show(addAll, mayAddAll && services.length > 0 ? t("find.all", { n: services.length }) : "");
    show(source, toInstall(services));
  }

  function toInstall(services) {
    const commands = new Set(services.flatMap(({ install }) => install ?? []));
    return commands.size > 0 ? t("find.install", { install: [...commands].join("; ") }) : "";
  }

  function proposal(service) {
    const job = h("code", {}, service.cmd || t("role.static"));
    return button("", {}, () => choose(service), h("strong", {}, service.name), " ", job);
  }

  function choose({ foundBy, install, ...definition }) {
    form.fill(definition);
    show(source, joined(t("find.from", { file: foundBy }), toInstall([{ install }])));
  }

  function reset(options) {
    ({ mayAddAll } = options);
    offer([]);
  }

  return { element, reset };
}
