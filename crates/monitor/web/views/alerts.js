// @ts-check
// The alerts that fire, those that have ended, and the silences.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, moment } from "../core/format.js";
import { choice, chosenOf, empty, heading, searchBox, searched, whenLoaded } from "../parts/basics.js";
import { alertCard } from "../parts/problem.js";
import { askToEndSilence, askToSilenceDevices } from "../parts/silencing.js";
import { paged, table } from "../parts/table.js";

const MOST_ENDED = 1000;

/** @type {[string, string][]} */
const LISTS = [
  ["firing", "Firing"],
  ["ended", "Ended"],
  ["silences", "Silences"],
];

/** @type {import("./all.js").Draw} */
export function alerts({ query }) {
  const shown = chosenOf("show", LISTS);
  const tools = [
    shown !== "silences" && searchBox("Device, node, job or user"),
    choice("List", "show", LISTS),
    h("button.button", { onclick: askToSilenceDevices }, "Silence nodes…"),
  ];
  if (shown === "silences") return [heading("Alerts", tools), silences()];

  const hasEnded = shown === "ended";
  const list = whenLoaded(api.alerts(hasEnded ? { resolved: "true", limit: MOST_ENDED } : {}), ({ alerts: all }) => {
    const found = searched(all, (alert) => [
      ...[alert.summary, alert.kind, alert.rule, ...alert.nodes],
      ...alert.jobs.flatMap((job) => [job.id, job.name, job.user]),
    ]);
    if (found.length === 0)
      return empty(query.q ? "No alert fits." : hasEnded ? "No alert has ended." : "No alert fires.");
    return [
      paged(found, (page) =>
        h(
          "div.stack",
          {},
          page.map((alert) => alertCard(alert)),
        ),
      ),
      hasEnded && all.length === MOST_ENDED && h("p.note", {}, `These are the newest ${count(MOST_ENDED)}.`),
    ];
  });
  return [heading("Alerts", tools), list];
}

function silences() {
  /** @param {Api.Silence} silence */
  const covered = ({ covers, except }) => [covers, except.length > 0 && `, but for ${count(except.length)}`];
  /** @param {Api.Silence} silence */
  const ending = (silence) => h("button.button", { onclick: () => askToEndSilence(silence) }, "End…");
  return whenLoaded(api.silences(), ({ silences: all }) => {
    if (all.length === 0) return empty("Nothing is silenced.");
    return table(
      [
        { title: "Covers", kind: "text", cell: covered },
        { title: "Alerts now", kind: "number", cell: ({ alerts }) => count(alerts.length) },
        { title: "Comment", kind: "text", cell: ({ comment }) => comment },
        { title: "Until", cell: ({ until }) => `${moment(until)}, in ${duration(Math.round(until - api.now()))}` },
        { title: "Change", kind: "number", cell: ending },
      ],
      all,
      ({ id }) => id,
    );
  });
}
