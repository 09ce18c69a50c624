// @ts-check
// Where each device and cable lies, in pixels. Zoom stretches the map only sideways, so every tier stays in view, and
// hosts grow from dots into labels as their rack widens.

import { planOf } from "./plan.js";

/** @typedef {{ x: number, y: number, width: number, height: number }} Box */
/** @typedef {{ x1: number, y1: number, x2: number, y2: number, lift: number }} Wire `lift` bends one within a tier. */
/**
 * @typedef {object} Camera
 * @property {number} width
 * @property {number} height
 * @property {number} zoom 1 shows all.
 * @property {number} left The part of the map, from 0 to 1, that lies beyond the left edge.
 */
/**
 * @typedef {object} Geometry
 * @property {Box[]} boxes By device.
 * @property {Wire[]} wires By link.
 * @property {(link: number) => boolean} isImplied Whether a host's place in a rack stands for this link.
 * @property {(import("./plan.js").Rack & { box: Box })[]} racks Those with several rows of hosts.
 * @property {number[]} tierHeights The middle of each tier.
 */

/** For the names of the tiers. */
export const GUTTER = 30;
const MARGIN = 12;
const TOP = 44;
const BOTTOM = 26;
const SWITCH_HEIGHT = 26;
/** Of the width that a leaf has to itself. */
const RACK_SHARE = 0.93;
const LABEL_HEIGHT = 26;
const LEAST_LABEL_HEIGHT = 17;
export const LETTER_WIDTH = 6.4;

/** @param {Camera} camera */
export function spanOf(camera) {
  return Math.max(camera.width - GUTTER - MARGIN, 1);
}

/**
 * @param {Api.FabricMap} fabric
 * @param {Camera} camera
 */
function hostArea(fabric, camera) {
  const { racks, rows, labels } = planOf(fabric);
  const fullest = racks.reduce((most, rack) => Math.max(most, rack.hosts.length), 1);
  const lengths = rows[0].map((host) => labels[host].length).sort((a, b) => a - b);
  // One long name must not cost all the others their room.
  const labelWidth = Math.min(lengths[Math.floor(lengths.length * 0.9)] ?? 0, 18) * LETTER_WIDTH + 6.5;
  const fitsOneRow = fullest * labelWidth <= (RACK_SHARE * spanOf(camera)) / racks.length;
  const height = Math.min(camera.height * 0.36, (fitsOneRow ? 1 : fullest) * LABEL_HEIGHT);
  return { fullest, labelWidth, height };
}

/**
 * The zoom at which hosts show their names.
 * @param {Api.FabricMap} fabric
 * @param {Camera} camera
 */
export function readableZoom(fabric, camera) {
  const { fullest, labelWidth, height } = hostArea(fabric, camera);
  const columns = Math.ceil(fullest / Math.max(Math.floor(height / LEAST_LABEL_HEIGHT), 1));
  const slot = Math.max((columns * labelWidth) / RACK_SHARE, 50) + 0.1;
  return Math.max((planOf(fabric).racks.length * slot) / spanOf(camera), 1);
}

/**
 * @param {ReturnType<typeof hostArea>} area
 * @param {number} width A rack's.
 */
function hostGrid({ fullest, labelWidth, height }, width) {
  const rowsWith = (/** @type {number} */ columns) => Math.ceil(fullest / columns);
  const rows = rowsWith(Math.floor(width / labelWidth));
  if (rows * LEAST_LABEL_HEIGHT <= height) {
    const columns = Math.ceil(fullest / rows);
    return {
      columns,
      width: Math.min(width / columns, labelWidth * 1.6),
      height: Math.min(height / rows, LABEL_HEIGHT),
    };
  }
  const side = (/** @type {number} */ columns) => Math.min(width / columns, height / rowsWith(columns), 22);
  let columns = 1;
  for (let tried = 2; tried <= fullest; tried += 1) if (side(tried) >= side(columns)) columns = tried;
  return { columns, width: side(columns), height: Math.min(Math.max(side(columns), 11), height / rowsWith(columns)) };
}

/**
 * @param {Api.FabricMap} fabric
 * @param {Camera} camera
 * @returns {Geometry}
 */
export function arrange(fabric, camera) {
  const { rows, racks, across, homeLink, sockets } = planOf(fabric);
  const span = spanOf(camera) * camera.zoom;
  const middleOf = (/** @type {number} */ device) => GUTTER + (across[device] - camera.left) * span;
  const area = hostArea(fabric, camera);
  const hostsTop = camera.height - BOTTOM - area.height;
  const leavesAt = rows.length > 2 ? hostsTop - (area.height > LABEL_HEIGHT ? 50 : camera.height * 0.24) : hostsTop / 2;
  const step = (leavesAt - TOP) / Math.max(rows.length - 2, 1);
  const tierHeights = rows.map((_, tier) => (tier === 0 ? hostsTop + area.height / 2 : leavesAt - (tier - 1) * step));

  /** @type {Box[]} */
  const boxes = [];
  rows.slice(1).forEach((row, at) => {
    const width = Math.min((0.82 * span) / (at === 0 ? racks.length : row.length), 130);
    const height = Math.min(Math.max(width, 14), SWITCH_HEIGHT, Math.max(step * 0.6, 4));
    const y = tierHeights[at + 1] - height / 2;
    for (const device of row) boxes[device] = { x: middleOf(device) - width / 2, y, width, height };
  });

  const slot = span / racks.length;
  const cell = hostGrid(area, slot * RACK_SHARE);
  const gap = Math.min(cell.width * 0.16, 3);
  const isStacked = cell.columns < area.fullest;
  const frames = racks.flatMap(({ leaf, hosts }) => {
    if (hosts.length === 0) return [];
    const width = Math.min(hosts.length, cell.columns) * cell.width;
    const x = middleOf(hosts[0]) - width / 2;
    hosts.forEach((host, at) => {
      const [column, row] = [at % cell.columns, Math.floor(at / cell.columns)];
      const corner = { x: x + column * cell.width + gap / 2, y: hostsTop + row * cell.height + gap / 2 };
      boxes[host] = { ...corner, width: cell.width - gap, height: cell.height - Math.max(gap, 1) };
    });
    return {
      leaf,
      hosts,
      box: { x, y: hostsTop, width, height: Math.ceil(hosts.length / cell.columns) * cell.height },
    };
  });

  const wires = fabric.links.map(({ a, b }, at) => {
    const [upper, lower] = [boxes[a], boxes[b]];
    const [x1, x2] = [upper.x + upper.width * sockets[at][0], lower.x + lower.width * sockets[at][1]];
    const isLevel = fabric.devices[a].tier === fabric.devices[b].tier;
    const lift = isLevel ? Math.min(20 + Math.abs(x2 - x1) / 4, upper.y) : 0;
    return { x1, y1: isLevel ? upper.y : upper.y + upper.height, x2, y2: lower.y, lift };
  });
  const isImplied = (/** @type {number} */ link) => isStacked && homeLink[fabric.links[link].b] === link;
  return { boxes, wires, isImplied, racks: isStacked ? frames : [], tierHeights };
}

/**
 * @param {Wire} wire
 * @param {number} part From 0 at its upper end to 1.
 */
export function pointOn({ x1, y1, x2, y2, lift }, part) {
  return { x: x1 + (x2 - x1) * part, y: y1 + (y2 - y1) * part - 2 * lift * part * (1 - part) };
}

/**
 * @param {Geometry} geometry
 * @param {number} x
 * @param {number} y
 */
export function deviceAt({ boxes }, x, y) {
  const at = boxes.findIndex(
    (box) => x >= box.x - 1 && x <= box.x + box.width + 1 && y >= box.y && y <= box.y + box.height,
  );
  return at < 0 ? undefined : at;
}

/**
 * The nearest link within reach. One that stands out is preferred, since it is what the user aims at.
 * @param {Geometry} geometry
 * @param {number} x
 * @param {number} y
 * @param {(link: number) => boolean} standsOut
 */
export function linkAt({ wires, isImplied }, x, y, standsOut) {
  let [found, least] = [/** @type {number | undefined} */ (undefined), 6];
  wires.forEach((wire, at) => {
    const [dx, dy] = [wire.x2 - wire.x1, wire.y2 - wire.y1];
    const part = Math.min(Math.max(((x - wire.x1) * dx + (y - wire.y1) * dy) / (dx * dx + dy * dy), 0), 1);
    const near = pointOn(wire, part);
    const distance = Math.hypot(near.x - x, near.y - y) - (standsOut(at) ? 6 : 0);
    if (distance < least && !isImplied(at)) [found, least] = [at, distance];
  });
  return found;
}
