// @ts-check
// One dialog at a time. The browser keeps the focus inside it, and gives it back afterwards.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { prose } from "./basics.js";

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {import("../core/dom.js").Content} content
 * @property {{ verb: string, run: (form: FormData) => Promise<unknown> }} [action]
 */

/** @type {(Dialog & { failure?: string, isBusy?: boolean }) | null} */
let shown = null;

/** @param {Dialog} wanted */
export function openDialog(wanted) {
  shown = wanted;
  redraw();
}

export function isDialogOpen() {
  return shown !== null;
}

function close() {
  document.querySelector("dialog")?.close();
  shown = null;
  redraw();
}

/** @param {SubmitEvent & { target: HTMLFormElement }} event */
async function submit(event) {
  event.preventDefault();
  const asked = shown;
  if (!asked || asked.isBusy) return;
  asked.isBusy = true;
  try {
    await asked.action?.run(new FormData(event.target));
    close();
  } catch (error) {
    asked.failure = error instanceof Error ? error.message : String(error);
    asked.isBusy = false;
    redraw();
  }
}

export function dialog() {
  if (!shown) return null;
  const { title, content, action, failure } = shown;
  const buttons = [
    h("button.button", { type: "button", onclick: close }, action ? "Cancel" : "Close"),
    action && h("button.button.primary", { type: "submit" }, action.verb),
  ];
  const form = h(
    "form",
    { onsubmit: submit },
    h("h2", {}, title),
    content,
    failure && h("p.bad", { role: "alert" }, prose(sentence(failure))),
    h("div.actions", {}, buttons),
  );
  const ref = (/** @type {HTMLDialogElement} */ element) => element.open || element.showModal();
  return h("dialog", { "aria-label": title, oncancel: close, ref }, form);
}
