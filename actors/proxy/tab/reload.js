// For a static site: reload when its files change, and swap style sheets in place.
(() => {
  const RECONNECT_MS = 1000;

  // A prototype may replace these with mocks.
  const fetch = window.fetch.bind(window);
  const { WebSocket } = window;

  let refusals = 0;
  let since = performance.timeOrigin;
  let applied = Promise.resolve();

  // Asking for the state neither starts the site nor fills the console with failures.
  const isUp = () =>
    fetch(`${location.origin}/__nursery/state`)
      .then(async (response) => (await response.text()) === "up")
      .catch(() => false);
  const pause = (times = 1) => new Promise((resolve) => setTimeout(resolve, RECONNECT_MS * times));
  const untilUp = async () => {
    while (!(await isUp())) await pause();
  };

  const swap = (link) => {
    const address = new URL(link.href);
    address.searchParams.set("nursery", Date.now());
    link.href = address;
  };

  const apply = async (files) => {
    const links = [...document.querySelectorAll("link[rel~=stylesheet][href]")].filter(
      (link) => new URL(link.href).origin === location.origin,
    );
    const isLinked = (file) =>
      links.some((link) => new URL(link.href).pathname.endsWith(`/${encodeURI(file)}`));
    // A sheet that another imports, or whose hash the page has pinned, needs the page loaded again.
    if (files.every((file) => file.endsWith(".css") && isLinked(file)) && !links.some((it) => it.integrity)) {
      links.forEach(swap);
      return;
    }
    // In the middle of a build the page may be missing, and an error in plain text would never reload.
    const asForAPage = { method: "HEAD", cache: "no-store", headers: { Accept: "text/html" } };
    const page = await fetch(location.href, asForAPage).catch(() => null);
    if (page?.headers.get("content-type")?.startsWith("text/html")) location.reload();
  };

  // A WebSocket, since a browser has only six plain connections for all tabs of a site.
  const listen = () => {
    const socket = new WebSocket(`ws://${location.host}/__nursery/changes?${Math.floor(since)}`);
    socket.onmessage = ({ data }) => {
      const changes = JSON.parse(data);
      since = changes.until;
      applied = applied.then(untilUp).then(() => apply(changes.files));
    };
    socket.onopen = () => {
      refusals = 0;
    };
    // Each refusal, as after `inject` is switched off, is a line in the console.
    socket.onclose = () =>
      pause(2 ** refusals++)
        .then(untilUp)
        .then(listen);
  };

  listen();
})();
