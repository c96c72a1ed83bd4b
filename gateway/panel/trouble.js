// What is wrong with the nursery as a whole: what has happened, and what the viewer can do about it.

import { inWords } from "./causes.js";

// A stream that breaks once has met a network's hiccup. One that cannot be opened again has not.
const TRIES_BEFORE_GONE = 3;

/** A title and a text, or nothing. `place` is "dsh" or "alone". */
export function describeTrouble(t, { outage, problem }, place) {
  if (!outage) return problem ? [t("problem"), inWords(t, problem)] : [];
  if (outage.status === 401) return [t("outage.locked"), t(`outage.locked.${place}`)];
  if (outage.cause?.code?.startsWith("nursery-")) return [t("outage.down"), inWords(t, outage.cause)];
  if (outage.tries < TRIES_BEFORE_GONE) return [t("outage.lost")];
  if (outage.cause) return [t("outage.down"), inWords(t, outage.cause)];
  return [t("outage.gone"), t(`outage.gone.${place}`)];
}
