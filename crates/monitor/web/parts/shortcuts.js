// @ts-check
// The keys that work in every view.

import { h } from "../core/dom.js";
import { switchTheme } from "../core/theme.js";
import { VIEWS } from "../views/all.js";
import { isDialogOpen, openDialog } from "./dialog.js";

/** Whether the last key was `g`. */
let isGoing = false;

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isDialogOpen() || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isTyping) {
    if (event.key === "Escape") document.querySelector("main")?.focus({ preventScroll: true });
    return;
  }
  const view = isGoing && VIEWS.find((each) => each.key === event.key);
  isGoing = !isGoing && event.key === "g";
  const action = view
    ? () => (location.hash = `#/${view.name}`)
    : { "/": focusSearch, t: switchTheme, "?": showShortcuts }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

/** A view without a search leads to the first that finds machines. */
function focusSearch() {
  const box = () => /** @type {HTMLInputElement | null} */ (document.querySelector("input[type=search]"));
  const select = () => {
    box()?.focus();
    box()?.select();
  };
  if (box()) return select();
  const tab = document.querySelector('nav a[href="#/map"], nav a[href="#/nodes"]');
  if (!(tab instanceof HTMLAnchorElement)) return;
  addEventListener("hashchange", select, { once: true });
  tab.click();
}

export function showShortcuts() {
  /** @type {(keys: string, effect: string) => import("../core/dom.js").Tag} */
  const row = (keys, effect) =>
    h(
      "div",
      {},
      h(
        "dt",
        {},
        keys.split(" ").map((key) => h("kbd", {}, key)),
      ),
      h("dd", {}, effect),
    );
  const anywhere = [
    ...VIEWS.flatMap((view) => (view.key ? row(`g ${view.key}`, view.title) : [])),
    row("/", "Search"),
    row("t", "Light or dark"),
    row("?", "These keys"),
  ];
  const onTheMap = [
    row("← →", "Along a tier"),
    row("↑ ↓", "Along a cable"),
    row("Enter", "To the details"),
    row("Esc", "Select nothing"),
    row("+ -", "Zoom"),
    row("0", "Show all"),
  ];
  const content = [h("dl.keys", {}, anywhere), h("h3", {}, "On the map"), h("dl.keys", {}, onTheMap)];
  openDialog({ title: "Keys", content });
}
