// Reports this tab's errors to the service's log. This is a classic script, so that it runs first.
(() => {
  document.currentScript?.remove();

  // The proxy's limit for a report. One text stays below it, even if every character needs an escape.
  const MAX_BYTES = 16 * 1024;
  const MAX_TEXT = 2500;
  const MAX_FRAMES = 8;
  const MAX_WAITING = 20;
  // An error that repeats within this time, for example from a timer, is reported only once.
  const REPEAT_MS = 2000;

  const send = window.fetch.bind(window);
  const lastSeen = new Map();
  const waiting = [];
  let sending = false;
  let leaving = false;

  // Vite and webpack hot-reload a page by loading a script with such a URL.
  const HOT_UPDATE = /[?&]t=\d{13}\b|\.hot-update\./;
  let loadedAt = performance.timeOrigin;
  new PerformanceObserver((entries) => {
    for (const { initiatorType, name, startTime } of entries.getEntries()) {
      if (initiatorType === "script" && HOT_UPDATE.test(name)) {
        loadedAt = Date.now() - (performance.now() - startTime);
      }
    }
  }).observe({ type: "resource" });
  // We cannot observe Turbopack's updates, so we assume that each is done after this time.
  const TURBOPACK_MS = 1000;
  const upToDateAt = () => Math.max(loadedAt, window.TURBOPACK ? Date.now() - TURBOPACK_MS : 0);

  // Takes as many of the waiting texts as fit into one report.
  const sendWaiting = () => {
    let count = waiting.length;
    const body = () => JSON.stringify(waiting.slice(0, count));
    while (count > 1 && new Blob([body()]).size > MAX_BYTES) count -= 1;
    const options = { method: "POST", body: body(), keepalive: true, credentials: "omit" };
    waiting.splice(0, count);
    return send(`${location.origin}/__nursery/report?${Math.ceil(upToDateAt())}`, options).catch(() => {});
  };

  // Sending one report at a time keeps the reports in order. A page that is going away cannot wait for that.
  const flush = async () => {
    while (leaving && waiting.length > 0) sendWaiting();
    if (sending) return;
    sending = true;
    while (waiting.length > 0) await sendWaiting();
    sending = false;
  };
  for (const type of ["pagehide", "pageshow"]) {
    addEventListener(type, () => {
      leaving = type === "pagehide";
      flush();
    });
  }

  const report = (text) => {
    // The proxy removes the secrets from URLs. It would not recognize a password that is cut before its `@`.
    const line = text.length > MAX_TEXT ? text.slice(0, MAX_TEXT).replace(/\/\/[^\s/]*$/, "//") : text;
    const repeated = performance.now() - lastSeen.get(line) < REPEAT_MS;
    if (lastSeen.size > 1000) lastSeen.clear();
    lastSeen.set(line, performance.now());
    if (repeated || waiting.length >= MAX_WAITING) return;
    waiting.push(line.toWellFormed?.() ?? line);
    flush();
  };

  // JSON would show a Response or an Error as `{}`.
  const readable = (value) => {
    if (value instanceof Response) return `Response ${value.status} from ${value.url}`;
    if (!(value instanceof Error)) return value;
    return value.cause === undefined ? String(value) : `${value}, caused by ${value.cause}`;
  };

  const describe = (value) => {
    try {
      if (value instanceof Error) return [readable(value), ...framesOf(value)].join("\n");
      const plain = readable(value);
      return typeof plain === "object" ? JSON.stringify(plain, (_, inner) => readable(inner)) : String(plain);
    } catch {
      return `[${typeof value}]`;
    }
  };

  // Firefox and Safari write `name@place`.
  const framesOf = (error) =>
    String(error.stack ?? "")
      .split("\n")
      .map((line) => line.replace(/^([^@\s]*)@(.+:\d+)$/, "    at $1 ($2)"))
      .filter((line) => /^\s+at /.test(line) && !line.includes("/__nursery/"))
      .slice(0, MAX_FRAMES);

  const formatted = (values) => {
    const [first, ...rest] = values;
    if (typeof first !== "string") return values.map(describe).join(" ");
    const filled = first.replace(/%[sdifoOc]/g, (mark) => {
      if (rest.length === 0) return mark;
      const value = rest.shift();
      return mark === "%c" ? "" : describe(value);
    });
    return [filled, ...rest.map(describe)].join(" ");
  };

  const onError = (event) => {
    const { target } = event;
    if (target instanceof Element) {
      const source = target.currentSrc || target.src || target.href;
      if (target.getAttribute("src") !== "" && (source || target.localName === "script")) {
        const named = source ? (source.baseVal ?? source) : "(an import of an inline module)";
        report(`failed to load ${target.rel || target.localName} ${named}`);
      }
      return;
    }
    // Skip a harmless layout warning, and errors from another origin, which come without any detail.
    if (event.error == null && /^(ResizeObserver loop|Script error)/.test(event.message)) return;
    const text =
      event.error == null ? String(event.message).replace(/^Uncaught /, "") : describe(event.error);
    const place =
      event.filename && !/\n\s+at /.test(text) ? `\n    at ${event.filename}:${event.lineno}` : "";
    report(`Uncaught ${text}${place}`);
  };

  addEventListener("error", onError, true);
  addEventListener("unhandledrejection", (event) =>
    report(`Uncaught (in promise) ${describe(event.reason)}`),
  );

  let describing = false;
  console.error = new Proxy(console.error, {
    apply(original, self, values) {
      // Describing a value runs its getters, which may log too.
      if (!describing) {
        describing = true;
        report(`console.error: ${formatted(values)}`);
        describing = false;
      }
      return Reflect.apply(original, self, values);
    },
  });
})();
