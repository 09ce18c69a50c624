// @ts-check
// What several views say of a cable and its ports.

import { h } from "../core/dom.js";
import { UNKNOWN, addressOf, compact, portName, rate, speed, words } from "../core/format.js";
import { isExact, isOld, lastSeen } from "../core/seen.js";
import { facts, faults, figure, meter, status } from "./basics.js";
import { chart, runsOf } from "./chart.js";
import { jobChips } from "./problem.js";

/** The counters that tell of the cable itself. */
const PHYSICAL = [
  "symbol_error",
  "link_error_recovery",
  "link_downed",
  "rcv_errors",
  "local_link_integrity_errors",
  "excessive_buffer_overrun_errors",
];

const DROPS = [
  "xmit_discards",
  "rcv_remote_physical_errors",
  "rcv_switch_relay_errors",
  "xmit_constraint_errors",
  "rcv_constraint_errors",
  "vl15_dropped",
];

/** @param {string} counter */
export function isError(counter) {
  return PHYSICAL.includes(counter) || DROPS.includes(counter);
}

/** @param {Api.Condition} cable */
export function isSick({ health }) {
  return health === "error" || health === "warning";
}

/** @param {Api.Condition} cable */
export function cableState(cable) {
  return cable.state === "active" && isSick(cable) ? "Faulty" : words(cable.state);
}

/** @param {Api.Device} device */
export function isDead({ presence }) {
  return presence === "gone" || presence === "silent";
}

/** @param {Api.Device} device */
export function presenceName({ presence }) {
  return { present: "Present", silent: "Does not answer", gone: "Gone", unseen: "Out of sight" }[presence];
}

/** @param {Api.Link} cable */
export function cableEnds({ a, b }) {
  return h(
    "div.ends",
    {},
    [a, b].map((end) => h("p", {}, portName(end), h("span.note", {}, addressOf(end)))),
  );
}

/** @param {Api.Link} cable */
export function cableFacts(cable) {
  return facts([
    ["State", status(cable.health, cableState(cable))],
    isOld(cable.seen) && ["Last seen", figure(lastSeen(cable.seen))],
    ["Rate", figure(rate(cable))],
    ["Load", meter(cable.load)],
    ["Errors, last hour", faults(cable.error_count)],
  ]);
}

/**
 * @param {Api.Link} cable
 * @param {string} note
 */
export function cableJobs({ jobs, job_count: counted, state }, note) {
  const why = "That takes Slurm, the forwarding tables of each switch on the way, and adapters named as their nodes.";
  if (jobs === null) return h("p.note", {}, `Which jobs cross it is ${UNKNOWN}. ${why}`);
  return [
    jobs.length > 0 ? jobChips(jobs) : h("p", {}, state === "down" ? "None while it is down." : "None."),
    !isExact(counted) &&
      h("p.note", {}, "Some paths are out of sight or cannot be traced, so there may be more, or others by now."),
    h("p.note", {}, note),
  ];
}

/**
 * The rate of these counters together. Where one is full, the others' zero says nothing.
 * @param {Api.Point} point
 * @param {string[]} counters
 * @param {number} per In seconds.
 * @returns {import("./chart.js").Point | null}
 */
function rateOf({ time, seconds, rise, at_least: open }, counters, per) {
  const sum = counters.reduce((found, counter) => found + (rise[counter] ?? 0), 0);
  const isLowerBound = counters.some((counter) => rise[counter] === undefined || open.includes(counter));
  return sum > 0 || !isLowerBound ? [time, (sum * per) / seconds, isLowerBound] : null;
}

/** @typedef {Api.History & { end: Api.PortRef }} History */

/**
 * @param {History} history
 * @param {string[]} counters
 * @param {number} per
 * @returns {import("./chart.js").Line}
 */
function lineOf({ end, points, seen }, counters, per) {
  const readings = points.map((point) => ({ point: rateOf(point, counters, per), isAfterGap: point.after_gap }));
  const runs = runsOf(readings);
  const at = runs.at(-1)?.at(-1)?.[0];
  /** @type {Api.Seen} */
  const earlier = at === undefined ? { when: "never" } : { when: "earlier", at };
  return { name: portName(end), runs, seen: readings.at(-1)?.point ? seen : earlier };
}

/**
 * Each chart has a line for each end.
 * @param {History[]} histories
 * @param {number} seconds
 */
export function cableCharts(histories, seconds) {
  /** @type {(counters: string[], per: number) => import("./chart.js").Line[]} */
  const lines = (counters, per) => histories.map((history) => lineOf(history, counters, per));
  const wasRead = histories.some(({ points }) => points.length > 0);
  const common = { seconds, write: compact, whyBlank: wasRead ? "Unknown: a counter is full, or missing." : undefined };
  return {
    errors: chart({ ...common, title: "Physical errors a minute", lines: lines(PHYSICAL, 60), isBad: true }),
    traffic: chart({ ...common, title: "Sent", lines: lines(["xmit_bytes"], 1), write: speed }),
    drops: chart({ ...common, title: "Dropped packets a minute", lines: lines(DROPS, 60), isBad: true }),
    waits: chart({ ...common, title: "Ticks waited to send, a second", lines: lines(["xmit_wait"], 1) }),
  };
}
