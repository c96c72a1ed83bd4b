// A project: its heading, which starts and stops all of it, and its cards.

import { card } from "./card.js";
import { inWords } from "./causes.js";
import { button, h, keyedList, set } from "./dom.js";
import { baseName, withTilde } from "./format.js";
import { icon } from "./icons.js";
import { notice } from "./notice.js";
import { isAlive } from "./status.js";

export function project(context, directory) {
  const { t, store, actions, finder } = context;
  let startable = [];
  let stoppable = [];

  const name = baseName(directory);
  const path = h("span.path", { title: directory }, withTilde(directory, store.host.home));
  const startAll = () => actions.startProject(directory, startable);
  const stopAll = () => actions.stopProject(directory, stoppable);
  const start = button(".quiet", {}, startAll, icon("start"), t("startAll"));
  const stop = button(".quiet", {}, stopAll, icon("stop"), t("stopAll"));
  const whole = h("div.whole", {}, start, stop);
  const failure = notice(t, () => actions.dismiss(directory));
  const cards = h("div.cards");
  const showCards = keyedList(
    cards,
    ({ id }) => id,
    ({ id }) => card(context, id),
  );
  const heading = h("div.heading", {}, icon("folder"), h("h2", {}, name), path, whole);
  const element = h("section.project", { "aria-label": name }, heading, failure.element, cards);

  function update([, services]) {
    const idsOf = (test) => services.filter(test).map(({ id }) => id);
    startable = idsOf((it) => !isAlive(it) && it.phase !== "done");
    stoppable = idsOf((it) => it.status !== "stopped");
    const waiting = Boolean(store.outage) || services.some(({ id }) => actions.busy.has(id));
    const failed = actions.failures.get(directory);

    set(element, { hidden: !services.some(finder.admits) });
    set(whole, { hidden: services.length < 2 });
    set(start, { "aria-disabled": waiting || startable.length === 0 });
    set(stop, { "aria-disabled": waiting || stoppable.length === 0 });
    failure.update(failed && t(`failed.${failed.route}`), inWords(t, failed?.cause));
    showCards(services);
  }

  return { element, update };
}
