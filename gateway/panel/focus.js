// Where the keyboard's focus is among the cards, and what is in view.

const STEPS = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 };

const isShown = (element) => element?.checkVisibility();

/** `fallback()` takes the focus when no card is left for it. */
export function cardFocus(container, fallback) {
  const faces = () => [...container.querySelectorAll(".face")];

  function focusedControl() {
    const { activeElement } = container.getRootNode();
    return container.contains(activeElement) ? activeElement : undefined;
  }

  container.addEventListener("keydown", (event) => {
    const face = event.target.closest(".face");
    if (!face || !STEPS[event.key] || event.altKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const shown = faces().filter(isShown);
    goTo(shown[shown.indexOf(face) + STEPS[event.key]]);
  });

  function goTo(face) {
    face?.focus({ preventScroll: true });
    face?.scrollIntoView({ block: "nearest" });
  }

  return {
    first: () => goTo(faces().find(isShown)),

    /** If `update` takes the focused control away, its card gets the focus, or else the nearest one. */
    keepThrough(update) {
      const focused = focusedControl();
      const before = focused && faces();
      update();
      if (!focused || isShown(focused)) return;
      const own = focused.closest(".card, .project")?.querySelector(".face");
      const index = Math.max(0, before.indexOf(own));
      const heir = [...before.slice(index), ...before.slice(0, index).reverse()].find(isShown);
      if (heir) heir.focus({ preventScroll: true });
      else fallback();
    },

    /** Shows the card and as much of its details as fits. Returns whether the card is there. */
    bringIntoView({ id, focus }) {
      const face = faces().find(({ dataset }) => dataset.id === id);
      face?.nextElementSibling?.scrollIntoView({ block: "nearest" });
      face?.scrollIntoView({ block: "nearest" });
      if (focus) face?.focus({ preventScroll: true });
      return Boolean(face);
    },
  };
}

/** Whether a key is meant for a field or a dialog, which may be DSH's own. */
export function isTyping(event) {
  const taken = "input:not([type=radio]), textarea, select, dialog, [role=dialog]";
  return event.composedPath().some((it) => it.isContentEditable || it.matches?.(taken));
}
