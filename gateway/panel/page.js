// The page: its heading, what has gone wrong, the search, and the services by project.

import { button, h, keyedList, set, show } from "./dom.js";
import { finder } from "./finder.js";
import { cardFocus, isTyping } from "./focus.js";
import { serviceForm } from "./form.js";
import { icon } from "./icons.js";
import { notice } from "./notice.js";
import { project } from "./project.js";
import { pendingRestart, recentRestarts } from "./restarts.js";
import { describeTrouble } from "./trouble.js";

// Between the bar that stays at the top and a card that is scrolled up to it.
const CLEARANCE_PX = 8;

/** Every view gets the same `context`: `{ t, store, actions, openSession }`, and the page's `form` and `finder`. */
export function page(context) {
  const { t, store, actions, openSession } = context;
  const place = openSession ? "dsh" : "alone";
  const heading = h("h1", { tabindex: -1 }, t("title"));
  const projects = h("div.projects");
  const focus = cardFocus(projects, () => heading.focus({ preventScroll: true }));
  context.form = serviceForm(context);
  context.finder = finder(context, update, focus.first);

  const trouble = notice(t);
  const respawn = notice(t, () => store.dismissRespawn());
  const limited = h("p.limited", {}, icon("lock"), t("limited"));
  const pinned = h("div.pinned", {}, trouble.element, context.finder.element);
  const [pending, recent] = [pendingRestart(context), recentRestarts(context)];
  const count = h("span.tag");
  const refresh = () => store.refresh();
  const add = button(".primary", {}, context.form.add, icon("add"), t("add"));
  const empty = h("div.empty", {}, icon("server"), h("p", {}, t("empty")));
  const showAll = button(".link", {}, context.finder.clear, t("search.clear"));
  const noMatch = h("div.empty", {}, icon("search"), h("p", {}, t("search.nothing")), showAll);
  const keys = h("p.keys", {}, t("keys"));
  const footer = h("footer", {}, h("p", {}, t(`footer.${place}`)), keys);
  const showProjects = keyedList(
    projects,
    ([directory]) => directory,
    ([directory]) => project(context, directory),
  );

  const element = h(
    "section.page",
    { onkeydown: (event) => event.key === "Escape" && actions.armed !== undefined && actions.disarm() },
    h(
      "header",
      { "data-window-drag": "true" },
      h("div", {}, h("div.title", {}, heading, count), h("p", {}, t("subtitle"))),
      h(
        "div.toolbar",
        {},
        button(".icon", { "aria-label": t("refresh"), title: t("refresh") }, refresh, icon("refresh")),
        add,
      ),
    ),
    limited,
    pending.element,
    respawn.element,
    pinned,
    projects,
    empty,
    noMatch,
    recent.element,
    footer,
    context.form.element,
  );
  new ResizeObserver(() => {
    element.style.scrollPaddingTop = `${pinned.offsetHeight + CLEARANCE_PX}px`;
  }).observe(pinned);

  function update() {
    const { services, running, outage } = store;
    show(count, services?.length && !outage ? t("count", { running, total: services.length }) : "");
    set(add, { hidden: !store.may("create"), "aria-disabled": Boolean(outage) });
    set(limited, { hidden: !services || store.may("create") });
    pending.update();
    recent.update();
    trouble.update(...describeTrouble(t, store, place));
    respawn.update(!outage && store.respawnedAfter && t("respawned"), store.respawnedAfter);
    context.finder.update();
    context.form.update();
    set(empty, { hidden: services?.length !== 0 || Boolean(outage) });
    set(noMatch, { hidden: !services?.length || services.some(context.finder.admits) });
    set(footer, { hidden: !services });
    set(keys, { hidden: context.finder.element.hidden });

    focus.keepThrough(() => showProjects([...Map.groupBy(services ?? [], (service) => service.project)]));
    if (actions.sought && focus.bringIntoView(actions.sought)) actions.sought = undefined;
  }

  /** For the whole document, since the focus need not be in the panel yet. */
  function onkeydown(event) {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping(event)) return;
    event.preventDefault();
    context.finder.focus();
  }

  return { element, update, onkeydown };
}
