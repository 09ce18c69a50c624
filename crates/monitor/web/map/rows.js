// @ts-check
// The lists of the map's panel.

import { h } from "../core/dom.js";
import { count, percent } from "../core/format.js";
import { least, tally } from "../core/seen.js";
import { mark } from "../parts/basics.js";
import { cableState, isSick } from "../parts/cable.js";

const MOST_ROWS = 50;

/** @typedef {{ to: string, tone: Api.Health, name: string, remark?: string }} Row */

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Row} describe
 * @param {{ most?: number, total?: number, toAll?: string }} options `toAll` leads to a view that has the rest.
 */
export function rows(items, describe, { most = MOST_ROWS, total = items.length, toAll } = {}) {
  const shown = items.slice(0, most).map(describe);
  const links = shown.map(({ to, tone, name, remark }) =>
    h("a", { key: to, href: to }, mark(tone), h("span", {}, name), h("span.soft", {}, remark)),
  );
  const rest = `and ${count(total - shown.length)} more`;
  return [
    h("div.rows", { onkeydown }, links),
    total > shown.length && h("p.note", {}, toAll ? h("a", { href: toAll }, rest) : rest),
  ];
}

/** @param {KeyboardEvent & { target: Element }} event */
function onkeydown(event) {
  const { nextElementSibling, previousElementSibling } = event.target;
  const next = { ArrowDown: nextElementSibling, ArrowUp: previousElementSibling }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}

/** @param {Api.Condition} cable */
export function remarkOn(cable) {
  if (cable.state !== "active") return cableState(cable).toLowerCase();
  if (least(cable.error_count) > 0) return tally(cable.error_count, "error");
  return isSick(cable) ? "faulty" : cable.load === null ? "" : percent(cable.load);
}
