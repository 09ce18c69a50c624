// @ts-check
// Lines over time. Where nothing was read there is a gap, not a zero.

import { now } from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, moment } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { isCurrent } from "../core/seen.js";
import { figure } from "./basics.js";

/** @typedef {[time: number, value: number, isLowerBound?: boolean]} Point */
/**
 * @typedef {object} Line
 * @property {string} name
 * @property {Point[][]} runs Between two of them lies a gap.
 * @property {Api.Seen} seen That of its last point.
 */
/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {Line[]} lines One or two.
 * @property {number} seconds How far back it goes at most.
 * @property {(value: number) => string} write
 * @property {boolean} [isBad] Whether anything above zero is a fault.
 * @property {number} [top] The least that its scale reaches.
 * @property {string} [whyBlank]
 */

/** The drawing's own units, both ways. It is stretched to its box. */
const SIDE = 1000;

/**
 * The time whose values all charts show, while one is pointed at.
 * @type {number | null}
 */
let pointedAt = null;

/** @type {[string, string][]} */
export const RANGES = [
  ["3600", "Hour"],
  ["86400", "Day"],
  ["604800", "Week"],
  ["2592000", "Month"],
];

/**
 * @param {{ point: Point | null, isAfterGap: boolean }[]} readings One without a point is a gap too.
 * @returns {Point[][]}
 */
export function runsOf(readings) {
  /** @type {Point[][]} */
  const runs = [[]];
  for (const { point, isAfterGap } of readings) {
    if (isAfterGap || !point) runs.push([]);
    if (point) runs[runs.length - 1].push(point);
  }
  return runs.filter((run) => run.length > 0);
}

/** @param {Chart} chart */
export function chart({ title, lines, seconds, write, isBad, top: leastTop = 2, whyBlank }) {
  const all = lines.map((line) => ({ ...line, points: line.runs.flat() }));
  const drawn = all.filter((line) => line.points.length > 0);
  if (drawn.length === 0) {
    const nothing = h("p.blank", {}, whyBlank ?? "Nothing was read in this time.");
    return h("figure.chart", { key: title }, h("figcaption", {}, h("b", {}, title)), nothing);
  }
  const to = Math.max(now(), ...drawn.map(({ points }) => points[points.length - 1][0]));
  const from = Math.min(Math.max(to - seconds, Math.min(...drawn.map(({ points }) => points[0][0]))), to - 10);
  const most = drawn.flatMap((line) => line.points).reduce((found, [, value]) => Math.max(found, value), leastTop);
  const top = roundUp(most);
  const x = (/** @type {number} */ time) => (((time - from) / (to - from)) * SIDE).toFixed(1);
  const y = (/** @type {number} */ value) => ((1 - value / top) * SIDE).toFixed(1);
  const hasFaults = all.map(({ points }) => isBad && points.some(([, value]) => value > 0));
  const colour = (/** @type {number} */ at) => `line-${at}${hasFaults[at] ? " faults" : ""}`;

  const paths = all.map(({ runs }, at) => {
    const trace = (/** @type {Point[]} */ run) => `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
    const area = runs.map((run) => `${trace(run)}V${SIDE}H${x(run[0][0])}Z`).join("");
    const stroke = runs.map((run) => `${trace(run)}h0`).join("");
    const dots = runs.flatMap((run) => (run.length === 1 ? `${trace(run)}h0` : [])).join("");
    const parts = [h("path.area", { d: area }), h("path.stroke", { d: stroke }), h("path.dots", { d: dots })];
    return h("g", { class: colour(at) }, parts);
  });
  const legend = all.map((line, at) =>
    h("span.key", { class: colour(at) }, line.name && `${line.name}: `, reading(line.points, line.seen, write)),
  );
  const drawing = h(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.grid", { d: `M0 0H${SIDE}M0 ${SIDE / 2}H${SIDE}M0 ${SIDE}H${SIDE}` }),
    paths,
    pointedAt !== null && h("path.cursor", { d: `M${x(pointedAt)} 0V${SIDE}` }),
  );
  return h(
    "figure.chart",
    { key: title },
    h("figcaption", {}, h("b", {}, title), legend),
    h(
      "div.scale",
      {},
      [top, top / 2, 0].map((value) => h("span", {}, write(value))),
    ),
    h("div.plot", { tabindex: 0, role: "img", "aria-label": title, ...pointing(from, to) }, drawing),
    h(
      "div.times",
      {},
      [from, to].map((time) => h("span", {}, moment(time))),
    ),
  );
}

/**
 * The value that is pointed at, or else the present one. One from before a gap must not pass for that.
 * @param {Point[]} points
 * @param {Api.Seen} seen
 * @param {Chart["write"]} write
 */
function reading(points, seen, write) {
  if (points.length === 0 || (pointedAt === null && !isCurrent(seen))) return figure(UNKNOWN);
  const [time, value, isLowerBound] = pointedAt === null ? points[points.length - 1] : nearest(points, pointedAt);
  return [isLowerBound && "at least ", h("b", {}, write(value)), pointedAt !== null && ` at ${moment(time)}`];
}

/**
 * @param {number} from
 * @param {number} to
 */
function pointing(from, to) {
  /** @param {number | null} time */
  const point = (time) => {
    pointedAt = time === null ? null : Math.min(Math.max(time, from), to);
    redraw();
  };
  return {
    /** @param {PointerEvent & { currentTarget: Element }} event */
    onpointermove: (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      point(from + ((event.clientX - box.left) / box.width) * (to - from));
    },
    /** @param {KeyboardEvent} event */
    onkeydown: (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) point((pointedAt ?? to) + (step * (to - from)) / 40);
    },
    onpointerleave: () => point(null),
    onblur: () => point(null),
  };
}

/**
 * To a number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}

/**
 * @param {Point[]} points
 * @param {number} time
 */
function nearest(points, time) {
  return points.reduce((best, point) => (Math.abs(point[0] - time) < Math.abs(best[0] - time) ? point : best));
}
