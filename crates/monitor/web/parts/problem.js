// @ts-check
// An alert or a finding as a card: what is wrong, whom it hurts, and what to do.

import { h } from "../core/dom.js";
import { ago, count, duration, moment, some, sourceName, words } from "../core/format.js";
import { cableHref, href, mapHref, trendsHref } from "../core/route.js";
import { facts, prose, status } from "./basics.js";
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
  const { id, kind, severity, resolved, started, silenced_by: silence } = alert;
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
    !(isAtItsPlace && alert.ports.length === 2) && h("h3", {}, prose(alert.summary)),
    facts([
      alert.details.length > 0 && ["Seen", lines(alert.details)],
      alert.jobs.length > 0 && !isAtItsPlace && ["Jobs", [jobChips(alert.jobs), alert.ports.length > 0 && APPROXIMATE]],
      !resolved && alert.fix !== "" && ["Fix", prose(alert.fix)],
    ]),
    h("div.actions", {}, actions),
  );
}

/** @param {Api.Finding} finding */
export function findingCard(finding) {
  const { source, rule, severity, message, nodes } = finding;
  const subnet = /^fabric:(.*)/.exec(source)?.[1] ?? null;
  return h(
    "article.problem",
    { key: `${source} ${rule} ${message}`, class: severity },
    h("header", {}, status(severity, rule), h("span", {}, sourceName(source))),
    h("h3", {}, prose(message)),
    facts([
      nodes.length > 0 && ["Nodes", some(nodes, 12)],
      finding.evidence !== "" && ["Seen", lines(finding.evidence.split("\n"))],
      finding.symptoms.length > 0 && ["Effects", lines(finding.symptoms)],
      finding.fix !== "" && ["Fix", prose(finding.fix)],
    ]),
    h("div.actions", {}, places(finding.ports, nodes, subnet, false)),
  );
}

/** @param {Api.JobRef[]} jobs */
export function jobChips(jobs) {
  /** @param {Api.JobRef} job */
  const chip = ({ id, name, user }) =>
    h("a.chip", { key: id, href: mapHref({ job: id }) }, h("b", {}, id), ` ${name} `, h("span.soft", {}, user));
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
  if (!port) return nodes.length === 1 && way(href("nodes", { q: nodes[0] }), "Show the node");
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

/** @param {string[]} all */
function lines(all) {
  const list = (/** @type {string[]} */ part) =>
    h(
      "ul",
      {},
      part.map((line) => h("li", {}, prose(line))),
    );
  const rest = all.slice(MOST_LINES);
  const more = h("details", {}, h("summary", {}, `${count(rest.length)} more`), list(rest));
  return [list(all.slice(0, MOST_LINES)), rest.length > 0 && more];
}
