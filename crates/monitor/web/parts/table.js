// @ts-check
// Tables and long lists. Their order and their page are kept in the address.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { hrefWith, numberIn, route } from "../core/route.js";
import { isOld, timeOf } from "../core/seen.js";
import { ageNote } from "./basics.js";

/** @typedef {import("../core/dom.js").Content} Content */
/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Content} cell
 * @property {"number" | "text"} [kind] A number is set right, and text may wrap.
 * @property {(row: T) => string | number | null | undefined} [sortBy] Names sort upward, and numbers downward.
 */

export const PAGE_ROWS = 100;

/** A phone shows each row of a table with more columns as a card. */
const NARROW_COLUMNS = 3;

const NATURAL = new Intl.Collator("en", { numeric: true });

/**
 * A row that says when it was seen is grey while it is old.
 * @template T
 * @param {(Column<T> | false)[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string | number} keyOf
 */
export function table(columns, rows, keyOf) {
  const shown = columns.flatMap((column) => column || []);
  /** @param {T} row */
  const line = (row) => {
    const cells = shown.map(({ title, kind, cell }) => h("td", { class: kind, "data-title": title }, cell(row)));
    return h("tr", { key: keyOf(row), class: oldSeenOf(row).length > 0 && "old" }, cells);
  };
  const head = h("thead", {}, h("tr", {}, shown.map(columnHead)));
  const [newest] = rows.flatMap(oldSeenOf).sort((a, b) => (timeOf(b) ?? 0) - (timeOf(a) ?? 0));
  const kind = { key: "table", class: shown.length > NARROW_COLUMNS && "wide" };
  return [
    newest && ageNote(newest, "What is grey was last seen"),
    h("div.table", kind, h("table", {}, head, h("tbody", {}, rows.map(line)))),
  ];
}

/**
 * @param {unknown} row
 * @returns {Api.Seen[]}
 */
function oldSeenOf(row) {
  const { seen } = /** @type {Partial<Api.Dated>} */ (row);
  return seen && isOld(seen) ? [seen] : [];
}

/**
 * @template T
 * @param {Column<T>} column
 */
function columnHead({ title, kind, sortBy }) {
  const isChosen = route().query.sort === title;
  const href = hrefWith({ sort: isChosen ? null : title, page: null });
  const text = sortBy ? h("a", { href, title: "Sort by this" }, title, isChosen && " ▾") : title;
  return h("th", { class: kind, scope: "col", "aria-sort": isChosen && "other" }, text);
}

/**
 * @template T
 * @param {(Column<T> | false)[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string | number} keyOf
 */
export function longTable(columns, rows, keyOf) {
  const chosen = columns.find((column) => column && column.title === route().query.sort);
  const sortBy = chosen && chosen.sortBy;
  const sorted = sortBy ? [...rows].sort((a, b) => compare(sortBy(a), sortBy(b))) : rows;
  return paged(sorted, (page) => table(columns, page, keyOf));
}

/**
 * @param {string | number | null | undefined} a
 * @param {string | number | null | undefined} b
 */
function compare(a, b) {
  if (typeof a === "string" && typeof b === "string") return NATURAL.compare(a, b);
  return Number(b ?? -1) - Number(a ?? -1);
}

/**
 * @template T
 * @param {T[]} rows
 * @param {(page: T[]) => Content} draw
 */
export function paged(rows, draw) {
  const first = firstRow(rows.length);
  return [draw(rows.slice(first, first + PAGE_ROWS)), pager(rows.length)];
}

/** @param {number} [total] */
export function firstRow(total = Infinity) {
  const page = Math.min(numberIn("page") ?? 1, Math.ceil(total / PAGE_ROWS));
  return Math.max(page - 1, 0) * PAGE_ROWS;
}

/** @param {number} total */
export function pager(total) {
  if (total <= PAGE_ROWS) return null;
  const first = firstRow(total);
  const last = Math.min(first + PAGE_ROWS, total);
  const page = first / PAGE_ROWS + 1;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    `${count(first + 1)} to ${count(last)} of ${count(total)}`,
    page > 1 && pageLink("Previous", { page: page - 1 }),
    last < total && pageLink("Next", { page: page + 1 }),
  );
}

/**
 * @param {string} text
 * @param {import("../core/route.js").Query} changes
 */
export function pageLink(text, changes) {
  return h("a.button", { key: text, href: hrefWith(changes), onclick: () => scrollTo(0, 0) }, text);
}
