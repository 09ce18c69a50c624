// @ts-check
// What has happened, newest first.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { count, moment, words } from "../core/format.js";
import { cableHref, numberIn } from "../core/route.js";
import { empty, heading, link, quoted, searchBox, searched, status, whenLoaded } from "../parts/basics.js";
import { PAGE_ROWS, pageLink, table } from "../parts/table.js";

/** A search looks this far back at a time. */
const SEARCHED_ROWS = 2000;

/** @type {import("../parts/table.js").Column<Api.Event>[]} */
const COLUMNS = [
  { title: "Time", cell: ({ time }) => moment(time) },
  { title: "Event", cell: (event) => status(toneOf(event), words(event.kind)) },
  { title: "What", kind: "text", cell: textOf },
  { title: "Place", cell: ({ port, subnet }) => port && link(cableHref(port, subnet), "Map") },
];

/**
 * The kind has a column of its own.
 * @param {Api.Event} event
 */
function textOf({ kind, message, subnet }) {
  return quoted(message.startsWith(`${kind}: `) ? message.slice(kind.length + 2) : message, subnet);
}

/** @param {Api.Event} event */
function toneOf({ kind, severity }) {
  return kind === "resolved" ? "ok" : severity;
}

/** @type {import("./all.js").Draw} */
export function events({ query }) {
  const before = numberIn("before");
  const limit = query.q ? SEARCHED_ROWS : PAGE_ROWS + 1;
  const list = whenLoaded(api.events({ before, limit }), ({ events: all }) => {
    const found = searched(all, ({ kind, subject, message }) => [kind, subject, message]);
    const shown = found.slice(0, PAGE_ROWS);
    const last = found.length > PAGE_ROWS ? shown.at(-1) : all.length === limit && all.at(-1);
    const nothing = empty(query.q ? `None of these ${count(all.length)} events fits.` : "There are no events.");
    const pages = [
      before !== undefined && pageLink("Newest", { before: null }),
      last && pageLink("Older", { before: last.id }),
    ];
    return [shown.length > 0 ? table(COLUMNS, shown, ({ id }) => id) : nothing, h("div.pager", {}, pages)];
  });
  return [heading("Events", searchBox("Search the events")), list];
}
