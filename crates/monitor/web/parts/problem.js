// @ts-check
// An alert or a finding as a card: what is wrong, whom it hurts, and what to do.

import { overview } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, count, duration, moment, some, sourceName, words } from "../core/format.js";
import { cableHref, href, mapHref, trendsHref } from "../core/route.js";
import { isOld, seenOfSource } from "../core/seen.js";
import { ageNote, facts, prose, quoted, status } from "./basics.js";
import { askToAccept, askToSilence, askToUnsilence } from "./silencing.js";

/** @typedef {import("../core/dom.js").Content} Content */

const MOST_LINES = 4;
const MOST_JOBS = 12;
const APPROXIMATE = h("p.note", {}, "By the forwarding tables, so approximate under adaptive routing.");

/**
 * @param {Api.Alert} alert
 * @param {{ isAtItsPlace?: boolean }} options Beside its cable, it needs no way there.
 */
export function alertCard(alert, { isAtItsPlace = false } = {}) {
  const { id, kind, severity, subnet, resolved, started, silenced_by: silence } = alert;
  const site = overview().data;
  const seen = seenOfSource(site, alert.source);
  const isUnchecked = !resolved && seen.when === "earlier";
  const jobs = jobChips(alert.jobs, resolved ? [] : site?.jobs_ended);
  const state = resolved
    ? `lasted ${duration(Math.round(resolved - started))}, ended ${ago(resolved)}`
    : `${silence === null ? "" : "silenced · "}began ${ago(started)}`;
  const actions = [
    !isAtItsPlace && places(alert.ports, alert.nodes, alert.subnet, kind === "switch-down"),
    !resolved && silence === null && button("Silence…", () => askToSilence(alert)),
    !resolved && silence !== null && button("End the silence…", () => askToUnsilence(alert)),
    !resolved && alert.acceptable && button("Accept as normal…", () => askToAccept(alert)),
  ];
  return h(
    "article.problem",
    { key: id, class: resolved || silence !== null ? "quiet" : severity },
    h(
      "header",
      {},
      status(resolved ? "ok" : severity, alert.rule ?? words(kind)),
      h("span", { title: `Began ${moment(started)}` }, state),
    ),
    !(isAtItsPlace && alert.ports.length === 2) && h("h3", {}, quoted(alert.summary, subnet)),
    facts([
      alert.details.length > 0 && ["Seen", lines(alert.details, subnet)],
      alert.jobs.length > 0 && ["Jobs", [jobs, alert.ports.length > 0 && !isAtItsPlace && APPROXIMATE]],
      !resolved && alert.fix !== "" && ["Fix", prose(quoted(alert.fix, subnet))],
    ]),
    isUnchecked && ageNote(seen, "Last checked"),
    h("div.actions", {}, actions),
  );
}

/** @param {Api.Finding} finding */
export function findingCard(finding) {
  const { source, rule, severity, message, nodes, seen } = finding;
  const subnet = /^fabric:(.*)/.exec(source)?.[1] ?? null;
  return h(
    "article.problem",
    { key: `${source} ${rule} ${message}`, class: isOld(seen) ? "old" : severity },
    h("header", {}, status(severity, rule), h("span", {}, sourceName(source))),
    h("h3", {}, quoted(message, subnet)),
    facts([
      nodes.length > 0 && ["Nodes", some(nodes, 12)],
      finding.evidence !== "" && ["Seen", lines(finding.evidence.split("\n"), subnet)],
      finding.symptoms.length > 0 && ["Effects", lines(finding.symptoms, subnet)],
      finding.fix !== "" && ["Fix", prose(quoted(finding.fix, subnet))],
    ]),
    ageNote(seen),
    h("div.actions", {}, places(finding.ports, nodes, subnet, false)),
  );
}

/**
 * @param {Api.JobRef[]} all
 * @param {string[]} endedIds
 */
export function jobChips(all, endedIds = []) {
  const ended = new Set(endedIds);
  const jobs = [...all].sort((a, b) => Number(ended.has(a.id)) - Number(ended.has(b.id)));
  /** @param {Api.JobRef} job */
  const chip = ({ id, name, user }) => {
    const label = [h("b", {}, id), ` ${name} `, h("span.soft", {}, user)];
    if (ended.has(id)) return h("span.chip.ended", { key: id }, label, " (ended)");
    return h("a.chip", { key: id, href: mapHref({ job: id }) }, label);
  };
  const rest = jobs.slice(MOST_JOBS);
  const more = h("details", {}, h("summary", {}, `${count(rest.length)} more`), h("div.chips", {}, rest.map(chip)));
  return [h("div.chips", {}, jobs.slice(0, MOST_JOBS).map(chip)), rest.length > 0 && more];
}

/**
 * @param {Api.PortRef[]} ports
 * @param {string[]} nodes
 * @param {string | null} subnet
 * @param {boolean} isOfDevice
 */
function places([port], nodes, subnet, isOfDevice) {
  /** @type {(to: string, text: string) => Content} */
  const way = (to, text) => h("a.button", { key: text, href: to }, text);
  if (!port) return nodes.length === 1 && way(href("nodes", { node: nodes[0] }), "Show the node");
  if (isOfDevice) return way(mapHref({ subnet, device: port.guid }), "Show on the map");
  return [way(cableHref(port, subnet), "Show on the map"), way(trendsHref(port, subnet), "Trends")];
}

/**
 * @param {string} text
 * @param {() => void} onclick
 */
function button(text, onclick) {
  // Silencing swaps one button for another, which keeps the focus only if it is the same element.
  return h("button.button", { onclick }, text);
}

/**
 * @param {string[]} all
 * @param {string | null} subnet
 */
function lines(all, subnet) {
  const list = (/** @type {string[]} */ part) =>
    h(
      "ul",
      {},
      part.map((line) => h("li", {}, quoted(line, subnet))),
    );
  const rest = all.slice(MOST_LINES);
  const more = h("details", {}, h("summary", {}, `${count(rest.length)} more`), list(rest));
  return [list(all.slice(0, MOST_LINES)), rest.length > 0 && more];
}
