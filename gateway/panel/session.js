// The way to the conversation that registered a service, and why there is none.

import { button, h, set, show } from "./dom.js";

/** `openSession` gives "archived" or "missing" if it cannot. */
export function sessionLink({ t, openSession }, sessionId) {
  let obstacle;
  const link = button(".link", { hidden: !openSession }, go, t("jump"));
  const why = h("span.hint.why", { role: "status", hidden: true });

  async function go() {
    obstacle = await openSession(sessionId(), { unarchive: obstacle === "archived" }).catch(() => "missing");
    set(link, { text: t(obstacle === "archived" ? "session.unarchive" : "jump") });
    show(why, obstacle && t(`session.${obstacle}`));
  }

  return [link, why];
}
