// For the page of a service that does not answer: go on when it does. Asking starts nothing.
{
  const { method } = document.currentScript.dataset;

  const look = async () => {
    const state = await fetch("/__nursery/state").then(
      (response) => response.text(),
      () => "down",
    );
    if (state !== "up") setTimeout(look, 500);
    else if (method === "GET") location.reload();
    // A reload would post the form again.
    else location.replace(location.pathname + location.search);
  };
  setTimeout(look, 500);
}
