// The tab that the user has last looked at. Only it knows the language that DSH shows, and the user's clock.

// A day has no room for more.
const MAX_OFFSET_MINUTES = 1439;

// Kept by the module, so that it outlasts a reload of the plugin.
let viewer = {};

export function offerViewer(_ctx, nursery) {
  nursery.handle("DescribeViewer", () => viewer);
}

export function noteViewer(request, response) {
  const query = new URL(request.url, "http://localhost").searchParams;
  const offset = Number.parseInt(query.get("offset"), 10);
  viewer = {
    language: query.get("language") === "zh" ? "zh" : "en",
    utcOffsetMinutes: Math.abs(offset) <= MAX_OFFSET_MINUTES ? offset : null,
  };
  response.writeHead(204).end();
}
