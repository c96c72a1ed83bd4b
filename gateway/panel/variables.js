// A service's `env` as lines of NAME=value. A value that would not survive that is written as a JSON string.

export function variablesAsText(env) {
  const needsQuotes = (value) => /^["'\s]|\s$|[\r\n]/.test(value);
  const line = ([name, value]) => `${name}=${needsQuotes(value) ? JSON.stringify(value) : value}`;
  return Object.entries(env).map(line).join("\n");
}

/** Takes lines as a dotenv file has them, too. Throws an error whose `cause` names a line that is neither. */
export function variablesIn(text) {
  const pairs = text.split("\n").flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const [, name, value] = line.match(/^\s*(?:export\s+)?([^=\s][^=]*)=(.*)$/s) ?? [];
    if (name) return [[name.trim(), unquoted(value.trim())]];
    const cause = { error: line, code: "env-line", values: { line: index + 1 }, field: "env" };
    throw new Error(line, { cause });
  });
  return Object.fromEntries(pairs);
}

function unquoted(value) {
  if (!/^(".*"|'.*')$/s.test(value)) return value;
  try {
    return JSON.parse(value);
  } catch {
    return value.slice(1, -1);
  }
}
