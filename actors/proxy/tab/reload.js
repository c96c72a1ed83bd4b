// For a static site: reload when its files change, and swap style sheets in place.
(() => {
  const RECONNECT_MS = 1000;
  // A tab keeps showing a page that has gone for this long, because a build may bring the page back.
  const MISSING_MS = 10_000;

  // The page may replace these globals with mocks.
  const fetch = window.fetch.bind(window);
  const { WebSocket } = window;

  let refusals = 0;
  let since = performance.timeOrigin;
  let missing;
  let applied = Promise.resolve();

  // This request does not start the site, and does not fail with an error in the console.
  const isUp = () =>
    fetch(`${location.origin}/__nursery/state`)
      .then(async (response) => (await response.json()).up)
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
    const links = [...document.querySelectorAll("link[rel~=stylesheet][href]")].filter((link) =>
      String(link.href).startsWith(`${location.origin}/`),
    );
    const isLinked = (file) =>
      links.some((link) => new URL(link.href).pathname.endsWith(`/${encodeURI(file)}`));
    // An imported style sheet, or a sheet with an `integrity` hash, needs a full reload.
    const isPinned = links.some((link) => link.integrity);
    if (!isPinned && files.every((file) => file.endsWith(".css") && isLinked(file))) {
      links.forEach(swap);
      return;
    }
    const asForAPage = { method: "HEAD", cache: "no-store", headers: { Accept: "text/html" } };
    const page = await fetch(location.href, asForAPage).catch(() => null);
    // Anything but HTML has no script, so it would never reload again.
    if (!page?.headers.get("content-type")?.startsWith("text/html")) return;
    const showsAnError = performance.getEntriesByType("navigation")[0]?.responseStatus >= 400;
    clearTimeout(missing);
    if (page.ok || showsAnError) location.reload();
    else missing = setTimeout(() => location.reload(), MISSING_MS);
  };

  // We use a WebSocket, because all tabs of a site share only six HTTP connections.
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
    // Back off, because each refusal (as after `inject` is switched off) adds a line to the console.
    socket.onclose = () =>
      pause(2 ** refusals++)
        .then(untilUp)
        .then(listen);
  };

  listen();
})();
