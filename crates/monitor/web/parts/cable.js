// @ts-check
// What several views say of a cable and its ports.

import { h } from "../core/dom.js";
import { UNKNOWN, compact, count, portName, rate, speed, words } from "../core/format.js";
import { facts, figure, meter, status } from "./basics.js";
import { chart } from "./chart.js";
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

/** @param {Api.Link} cable */
export function cableFacts(cable) {
  return facts([
    ["State", status(cable.health, cableState(cable))],
    ["Rate", figure(rate(cable))],
    ["Load", meter(cable.load)],
    ["Errors, last hour", figure(count(cable.errors), Boolean(cable.errors))],
  ]);
}

/**
 * @param {Api.Link} cable
 * @param {string} note
 */
export function cableJobs({ jobs }, note) {
  if (jobs === null)
    return h("p.note", {}, `Which jobs cross it is ${UNKNOWN}. That takes Slurm and the forwarding tables.`);
  return [jobs.length > 0 ? jobChips(jobs) : h("p", {}, "None."), h("p.note", {}, note)];
}

/**
 * The rate of these counters together. Where the first or a usual one is full, the others' zero says nothing.
 * @param {Api.Point[]} points
 * @param {string[]} counters
 * @param {number} per In seconds.
 * @returns {import("./chart.js").Point[]}
 */
function rates(points, counters, per) {
  const usual = counters.filter((counter, at) => at === 0 || points.some(({ rise }) => Number.isFinite(rise[counter])));
  return points.flatMap(({ time, seconds, rise }) => {
    const known = counters.flatMap((counter) => rise[counter] ?? []);
    const sum = known.reduce((a, b) => a + b, 0);
    const isKnown = sum > 0 || known.length === usual.length;
    return isKnown && seconds > 0 ? [/** @type {[number, number]} */ ([time, (sum * per) / seconds])] : [];
  });
}

/** @typedef {{ end: Api.PortRef, points: Api.Point[] }} History */

/**
 * Each chart has a line for each end.
 * @param {History[]} histories
 * @param {number} seconds
 */
export function cableCharts(histories, seconds) {
  /** @type {(counters: string[], per: number) => import("./chart.js").Line[]} */
  const lines = (counters, per) =>
    histories.map(({ end, points }) => ({ name: portName(end), points: rates(points, counters, per) }));
  const faults = { seconds, write: compact, isBad: true };
  return {
    errors: chart({ title: "Physical errors a minute", lines: lines(PHYSICAL, 60), ...faults }),
    traffic: chart({ title: "Sent", lines: lines(["xmit_bytes"], 1), seconds, write: speed }),
    drops: chart({ title: "Dropped packets a minute", lines: lines(DROPS, 60), ...faults }),
    waits: chart({ title: "Ticks waited to send, a second", lines: lines(["xmit_wait"], 1), seconds, write: compact }),
  };
}
