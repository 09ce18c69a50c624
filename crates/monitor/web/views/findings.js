// @ts-check
// What the rules of `check` and `fabric check` find, each with its fix.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { plural, sourceName } from "../core/format.js";
import { empty, heading, prose, searchBox, searched, whenLoaded } from "../parts/basics.js";
import { findingCard } from "../parts/problem.js";
import { paged, table } from "../parts/table.js";

/** @type {import("./all.js").Draw} */
export function findings({ query }) {
  const list = whenLoaded(api.findings(), ({ sources, findings: all, skipped }) => {
    const found = searched(all, ({ rule, message, nodes }) => [rule, message, ...nodes]);
    const cards = paged(found, (page) => h("div.stack", {}, page.map(findingCard)));
    const nothing = empty(query.q ? "No finding fits." : whyNone(sources));
    return [found.length > 0 ? cards : nothing, skipped.length > 0 && skips(skipped)];
  });
  return [heading("Findings", searchBox("Rule, node or device")), list];
}

/** @param {Api.Source[]} sources */
function whyNone(sources) {
  const unread = sources.filter(({ state }) => state !== "ok").map(({ name }) => sourceName(name));
  if (sources.length === 0) return "This monitor runs no checks.";
  return unread.length > 0
    ? `No finding is known, but not all is up to date: ${unread.join(", ")}.`
    : "The checks find nothing.";
}

/** @param {Api.Findings["skipped"]} skipped */
function skips(skipped) {
  const rows = table(
    [
      { title: "Rule", cell: ({ rule }) => rule },
      { title: "Source", cell: ({ source }) => sourceName(source) },
      { title: "Reason", kind: "text", cell: ({ reason }) => prose(reason) },
    ],
    skipped,
    ({ source, rule }) => `${source} ${rule}`,
  );
  return h("details.more", {}, h("summary", {}, `${plural(skipped.length, "rule")} could not look`), rows);
}
