// @ts-check
// Lines over time. Where nothing was read there is a gap, not a zero.

import { now } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { redraw } from "../core/redraw.js";

/** @typedef {[time: number, value: number]} Point */
/** @typedef {{ name: string, points: Point[] }} Line */
/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {Line[]} lines One or two.
 * @property {number} seconds How far back it goes at most.
 * @property {(value: number) => string} write
 * @property {boolean} [isBad] Whether anything above zero is a fault.
 * @property {number} [top] The least that its scale reaches.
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

/** @param {Chart} chart */
export function chart({ title, lines, seconds, write, isBad, top: leastTop = 2 }) {
  const drawn = lines.filter((line) => line.points.length > 0);
  if (drawn.length === 0) {
    const nothing = h("p.blank", {}, "Nothing was read in this time.");
    return h("figure.chart", { key: title }, h("figcaption", {}, h("b", {}, title)), nothing);
  }
  const to = Math.max(now(), ...drawn.map(({ points }) => points[points.length - 1][0]));
  const from = Math.min(Math.max(to - seconds, Math.min(...drawn.map(({ points }) => points[0][0]))), to - 10);
  const most = drawn.flatMap((line) => line.points).reduce((found, [, value]) => Math.max(found, value), leastTop);
  const top = roundUp(most);
  const x = (/** @type {number} */ time) => (((time - from) / (to - from)) * SIDE).toFixed(1);
  const y = (/** @type {number} */ value) => ((1 - value / top) * SIDE).toFixed(1);
  const hasFaults = drawn.map(({ points }) => isBad && points.some(([, value]) => value > 0));
  const colour = (/** @type {number} */ at) => `line-${at}${hasFaults[at] ? " faults" : ""}`;

  const paths = drawn.map((line, at) => {
    const runs = unbrokenRuns(line.points);
    const trace = (/** @type {Point[]} */ run) => `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
    const area = runs.map((run) => `${trace(run)}V${SIDE}H${x(run[0][0])}Z`).join("");
    const stroke = runs.map((run) => `${trace(run)}h0`).join("");
    return h("g", { class: colour(at) }, h("path.area", { d: area }), h("path.stroke", { d: stroke }));
  });
  const legend = drawn.map((line, at) => {
    const [time, value] = nearest(line.points, pointedAt ?? to);
    // A reading from before a gap must not pass for the present one.
    const isOld = pointedAt === null && to - time > Math.max(90, 3 * stepBefore(line.points, line.points.length - 1));
    const when = (pointedAt !== null || isOld) && ` at ${moment(time)}`;
    return h("span.key", { class: colour(at) }, line.name && `${line.name}: `, h("b", {}, write(value)), when);
  });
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

/**
 * @param {Point[]} points
 * @param {number} at
 */
function stepBefore(points, at) {
  return at > 0 && at < points.length ? points[at][0] - points[at - 1][0] : 0;
}

/**
 * Older points lie further apart, so a gap is a step far longer than those beside it.
 * @param {Point[]} points
 */
function unbrokenRuns(points) {
  /** @type {Point[][]} */
  const runs = [];
  points.forEach((point, at) => {
    const usual = Math.max(stepBefore(points, at - 1), stepBefore(points, at + 1));
    if (at === 0 || (usual > 0 && stepBefore(points, at) > 2.5 * usual)) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}
