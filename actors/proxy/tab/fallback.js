// Tells the proxy of this page's calls to other ports, and moves the tab to `url` if the proxy says so.
(() => {
  const LOOPBACK = /\/\/(localhost|127\.0\.0\.1|\[::1\])[:/]/;
  const FIELD = "X-Nursery-Fallback";
  const send = window.fetch.bind(window);

  // While the tab moves, the page is left waiting. Otherwise it would act on a failure that the name has caused.
  const follow = (origin) => {
    if (!origin) return undefined;
    location.replace(origin + location.pathname + location.search + location.hash);
    return new Promise(() => {});
  };

  const tell = (call) =>
    send(`${location.origin}/__nursery/call`, { method: "POST", body: JSON.stringify(call) }).then(
      (response) => follow(response.headers.get(FIELD)),
      () => {},
    );

  // The origins that have answered, each also with whether the call had cookies.
  const working = new Set();
  const called = (address, credentials, failed) => {
    if (!LOOPBACK.test(address) || !URL.canParse(address, location.href)) return undefined;
    const { origin, pathname, search } = new URL(address, location.href);
    const key = `${origin} ${credentials}`;
    if (origin === location.origin || working.has(key)) return undefined;
    if (!failed) working.add(key);
    return tell({ url: origin + pathname + search, credentials, failed });
  };

  window.fetch = new Proxy(window.fetch, {
    apply(original, self, values) {
      const [input, options] = values;
      const address = String(input?.url ?? input);
      const credentials = (options?.credentials ?? input?.credentials) === "include";
      return Reflect.apply(original, self, values).then(
        async (response) => {
          await (response.type === "basic"
            ? follow(response.headers.get(FIELD))
            : called(address, credentials, false));
          return response;
        },
        async (error) => {
          if (error instanceof TypeError) await called(address, credentials, true);
          throw error;
        },
      );
    },
  });

  XMLHttpRequest.prototype.open = new Proxy(XMLHttpRequest.prototype.open, {
    apply(original, request, values) {
      const address = String(values[1]);
      const ended = ({ type }) => {
        if (request.responseURL.startsWith(`${location.origin}/`)) follow(request.getResponseHeader(FIELD));
        else called(address, request.withCredentials, type === "error");
      };
      for (const type of ["load", "error"]) request.addEventListener(type, ended, { once: true });
      return Reflect.apply(original, request, values);
    },
  });

  window.EventSource = new Proxy(EventSource, {
    construct(original, values, subclass) {
      const source = Reflect.construct(original, values, subclass);
      const opened = ({ type }) => called(source.url, source.withCredentials, type === "error");
      for (const type of ["open", "error"]) source.addEventListener(type, opened, { once: true });
      return source;
    },
  });

  // A module, or an element with `crossorigin`, is subject to CORS as a call is.
  const failedToLoad = ({ target }) => {
    const usesCors = target.type === "module" || target.crossOrigin;
    if (usesCors) called(String(target.src || target.href), false, true);
  };
  addEventListener("error", failedToLoad, true);

  // A form that is posted to another site goes without this page's cookies.
  addEventListener("DOMContentLoaded", () => {
    for (const form of document.querySelectorAll("form[method=post i][action]")) {
      called(form.getAttribute("action"), true, false);
    }
  });

  // A login at another site must not begin by name if it will end at `url`.
  let allowed = "";
  window.navigation?.addEventListener("navigate", async (event) => {
    const { href, origin, search } = new URL(event.destination.url);
    const hasReturnAddress = [...new URLSearchParams(search).values()].some((value) => LOOPBACK.test(value));
    const isPlain = event.cancelable && !event.formData && event.navigationType !== "traverse";
    if (!hasReturnAddress || !isPlain || origin === location.origin || href === allowed) return;
    if (LOOPBACK.test(`${origin}/`) && search === location.search) return; // This is our own move.
    event.preventDefault();
    await tell({ url: href, leaves: true });
    allowed = href;
    location[event.navigationType === "replace" ? "replace" : "assign"](href);
  });
})();
