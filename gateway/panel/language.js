// Looking up the panel's texts.

import en from "./strings.en.js";
import zh from "./strings.zh.js";

/** Gives `t(key, values)`, which fills each `{name}` of the text in one pass. */
export function translator(language) {
  const strings = language === "zh" ? zh : en;
  return (key, values) => (strings[key] ?? key).replace(/\{(\w+)\}/g, (_, name) => values?.[name]);
}
