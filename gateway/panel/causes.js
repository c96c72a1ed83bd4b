// Why something has failed, in a person's words. A cause is `{ error, code, values, field }`, as the nursery
// gives it: `error` is its own message, and only common causes have the rest.

/** Of what a request has thrown. Without a `status`, nothing has answered. */
export function causeOf({ message, status, cause }) {
  return cause ?? { error: message, code: status ? undefined : "no-answer" };
}

export function inWords(t, cause) {
  if (!cause) return "";
  const key = `cause.${cause.code}`;
  const text = t(key, cause.values);
  // The lines after the first are the log, which the card has too.
  return text === key ? cause.error.split("\n")[0] : text;
}
