// Keeps the waiting page true, and reloads it when the service is back. Polling does not start the service.
{
  const POLL_MS = 500;
  const { classList } = document.body;

  // Writing the same text again would undo the user's selection.
  const show = (selector, text) => {
    const element = document.querySelector(selector);
    if (element.textContent !== text) element.textContent = text;
  };

  const poll = async () => {
    const state = await fetch("/__nursery/state")
      .then((response) => response.json())
      .catch(() => null);
    if (state?.up && classList.contains("page")) return location.reload();
    if (state) {
      show("title", state.headline);
      show("h1", state.headline);
      show("code", state.command);
      classList.toggle("up", state.up);
    }
    setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);

  // The browser still has the form's data, and a reload posts it. Only the user may decide that.
  document.querySelector("button").addEventListener("click", () => location.reload());
}
