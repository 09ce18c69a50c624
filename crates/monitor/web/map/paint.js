// @ts-check
// Draws the map: sound cables faintly, then the devices, and on top whatever is wrong or selected.

import { isDead } from "../parts/cable.js";
import { shadesOf } from "./colours.js";
import { GUTTER, LETTER_WIDTH, spanOf } from "./geometry.js";
import { planOf } from "./plan.js";
import { RING_RADIUS, ringsOf } from "./rings.js";

/**
 * @typedef {object} Sight
 * @property {CanvasRenderingContext2D} pen
 * @property {(name: string) => string} colour
 * @property {import("./canvas.js").Scene} scene
 * @property {number[]} ranks Each link's shade.
 * @property {import("./geometry.js").Geometry} geometry
 * @property {import("./geometry.js").Camera} camera
 */

const FONT = "11px system-ui, sans-serif";
/** More small devices than this would vanish under their outlines. */
const MOST_OUTLINES = 10;
/** Dashes are slow to draw, and in a crowd nobody can tell them. */
const MOST_DASHED = 600;

/** @param {Sight} sight */
export function paint(sight) {
  const { pen, colour, camera } = sight;
  pen.fillStyle = colour("card");
  pen.fillRect(0, 0, camera.width, camera.height);
  pen.font = FONT;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  paintPlainLinks(sight);
  paintRacks(sight);
  paintMarkedLinks(sight);
  paintDevices(sight);
  paintRings(sight);
  paintTierNames(sight);
  paintScrollBar(sight);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("./geometry.js").Wire} wire
 */
function strokeWire(pen, { x1, y1, x2, y2, lift }) {
  // One path for many crossing lines is far slower than one for each.
  pen.beginPath();
  pen.moveTo(x1, y1);
  if (lift) pen.quadraticCurveTo((x1 + x2) / 2, (y1 + y2) / 2 - lift, x2, y2);
  else pen.lineTo(x2, y2);
  pen.stroke();
}

/**
 * The links in view, by shade, the most pressing last.
 * @param {Sight} sight
 * @param {(link: number) => boolean} isWanted
 */
function byShade({ scene, ranks, geometry, camera }, isWanted) {
  const groups = shadesOf(scene.colouring).map((shade) => ({ shade, links: /** @type {number[]} */ ([]) }));
  geometry.wires.forEach(({ x1, x2 }, at) => {
    if (Math.max(x1, x2) > 0 && Math.min(x1, x2) < camera.width && isWanted(at)) groups[ranks[at]].links.push(at);
  });
  return groups.reverse();
}

/**
 * @param {Sight} sight
 * @param {number} link
 */
function standsOut({ scene, ranks }, link) {
  return Boolean(shadesOf(scene.colouring)[ranks[link]].standsOut);
}

/** @param {string} colour */
function dashOf(colour) {
  return { down: [6, 4], unknown: [2, 3] }[colour] ?? [];
}

/** @param {Sight} sight */
function paintPlainLinks(sight) {
  const { pen, colour, scene, geometry, camera } = sight;
  const { links: marked } = scene.selection;
  const isInView = (/** @type {number} */ x) => x > 0 && x < camera.width;
  // A cable that only passes through the view tells nothing.
  const endsInView = (/** @type {number} */ at) => isInView(geometry.wires[at].x1) || isInView(geometry.wires[at].x2);
  const groups = byShade(
    sight,
    (at) => endsInView(at) && !geometry.isImplied(at) && !marked.has(at) && !standsOut(sight, at),
  );
  const crowd = groups.reduce((sum, group) => sum + group.links.length, 0);
  const faintness = Math.min(Math.max(6 / Math.sqrt(crowd), 0.08), 0.8) * (marked.size > 1 ? 0.4 : 1);
  pen.lineWidth = crowd < MOST_DASHED ? 1 : 1 / devicePixelRatio;
  for (const { shade, links } of groups) {
    const isLoaded = shade.colour.startsWith("load");
    pen.strokeStyle = colour(shade.colour);
    pen.globalAlpha = isLoaded
      ? Math.max(faintness, Math.min(12 / Math.sqrt(links.length), marked.size > 1 ? 0.4 : 1))
      : faintness;
    if (isLoaded && links.length < MOST_DASHED) pen.lineWidth = 2;
    pen.setLineDash(links.length < MOST_DASHED ? dashOf(shade.colour) : []);
    links.forEach((at) => strokeWire(pen, geometry.wires[at]));
  }
  pen.globalAlpha = 1;
  pen.setLineDash([]);
}

/**
 * One stem stands for the cables of a rack's hosts, in the colour of the worst.
 * @param {Sight} sight
 */
function paintRacks(sight) {
  const { pen, colour, scene, ranks, geometry } = sight;
  const { homeLink } = planOf(scene.fabric);
  for (const { leaf, hosts, box } of geometry.racks) {
    if (leaf === undefined) continue;
    const links = hosts.flatMap((host) => homeLink[host] ?? []);
    const worst = shadesOf(scene.colouring)[Math.min(...links.map((link) => ranks[link]))];
    const isMarked = links.some((link) => scene.selection.links.has(link));
    const thickness = worst.standsOut || isMarked ? 2 : 1;
    const top = geometry.boxes[leaf].y + geometry.boxes[leaf].height;
    pen.fillStyle = colour(isMarked && worst.colour === "calm" ? "accent" : worst.colour);
    pen.fillRect(box.x + (box.width - thickness) / 2, top, thickness, box.y - top - 3);
    pen.fillRect(box.x + 1, box.y - 2 - thickness, box.width - 2, thickness);
  }
}

/** @param {Sight} sight */
function paintMarkedLinks(sight) {
  const { pen, colour, scene, geometry } = sight;
  const { links: marked, link: chosen } = scene.selection;
  const isDrawn = (/** @type {number} */ at) => !geometry.isImplied(at);
  const isCrowded = marked.size > 100;
  if (chosen !== undefined && isDrawn(chosen)) {
    pen.strokeStyle = colour("halo");
    pen.lineWidth = 11;
    strokeWire(pen, geometry.wires[chosen]);
  }
  for (const { shade, links } of byShade(sight, (at) => isDrawn(at) && (marked.has(at) || standsOut(sight, at)))) {
    pen.strokeStyle = colour(shade.colour === "calm" ? "accent" : shade.colour);
    pen.lineWidth = links.length > MOST_DASHED ? 1 : shade.standsOut ? 2.5 : isCrowded ? 1 : 1.75;
    pen.setLineDash(links.length < MOST_DASHED ? dashOf(shade.colour) : []);
    links.forEach((at) => strokeWire(pen, geometry.wires[at]));
  }
  pen.setLineDash([]);
}

/**
 * A host has the colour of its worst cable.
 * @param {Sight} sight
 * @param {number} device
 */
function colourOf({ scene: { fabric, colouring }, ranks }, device) {
  const { tier, presence } = fabric.devices[device];
  if (isDead(fabric.devices[device])) return "down";
  if (tier > 0) return presence === "present" ? "switch" : "unknown";
  const shades = shadesOf(colouring);
  const worst = Math.min(...planOf(fabric).linksOf[device].map((link) => ranks[link]), shades.length - 1);
  return shades[worst].colour;
}

/** @param {Sight} sight */
function paintDevices(sight) {
  const { pen, colour, scene, geometry, camera } = sight;
  const { labels } = planOf(scene.fabric);
  const { devices: marked } = scene.selection;
  geometry.boxes.forEach((box, device) => {
    if (box.x + box.width < 0 || box.x > camera.width) return;
    const name = colourOf(sight, device);
    const isHollow = name === "down" || name === "unknown" || scene.fabric.devices[device].presence !== "present";
    const isTiny = box.width < 12;
    const isFound = marked.has(device) && isTiny && name === "calm";
    pen.fillStyle = colour(isFound ? "accent" : isHollow ? "card" : name === "calm" ? "host" : name);
    if (isTiny) pen.fillRect(box.x, box.y, box.width, box.height);
    else fillRounded(pen, box, 0);
    if (isHollow) {
      pen.strokeStyle = colour(name);
      pen.lineWidth = name === "down" ? 1.5 : 1;
      pen.setLineDash(isTiny ? [] : [3, 2]);
      pen.strokeRect(box.x + 0.5, box.y + 0.5, box.width - 1, box.height - 1);
      pen.setLineDash([]);
    }
    if (marked.has(device) && !(isFound && marked.size > MOST_OUTLINES)) {
      pen.strokeStyle = colour("accent");
      pen.lineWidth = 2;
      traceRounded(pen, box, 1.5);
      pen.stroke();
    }
    const letters = Math.floor((box.width - 3) / LETTER_WIDTH + 0.01);
    if (box.height >= 13 && letters >= Math.min(labels[device].length, 6)) {
      const isOnLight = isHollow || ["calm", "load-1"].includes(name);
      pen.fillStyle = colour(
        name === "down" ? "error" : isOnLight ? "ink" : name === "switch" ? "on-switch" : "on-colour",
      );
      pen.fillText(
        shorten(labels[device], letters),
        box.x + box.width / 2,
        box.y + box.height / 2 + 0.5,
        box.width - 2,
      );
    }
  });
}

/**
 * Names mostly differ at their ends.
 * @param {string} label
 * @param {number} letters
 */
function shorten(label, letters) {
  const all = [...label];
  const tail = Math.floor(letters / 2);
  return all.length <= letters ? label : `${all.slice(0, letters - tail - 1).join("")}…${all.slice(-tail).join("")}`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("./geometry.js").Box} box
 * @param {number} margin
 */
function traceRounded(pen, { x, y, width, height }, margin) {
  const [left, top, right, bottom] = [x - margin, y - margin, x + width + margin, y + height + margin];
  const radius = Math.min(width / 4, height / 4, 5) + margin;
  pen.beginPath();
  pen.moveTo(left + radius, top);
  pen.arcTo(right, top, right, bottom, radius);
  pen.arcTo(right, bottom, left, bottom, radius);
  pen.arcTo(left, bottom, left, top, radius);
  pen.arcTo(left, top, right, top, radius);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("./geometry.js").Box} box
 * @param {number} margin
 */
function fillRounded(pen, box, margin) {
  traceRounded(pen, box, margin);
  pen.fill();
}

/** @param {Sight} sight */
function paintRings(sight) {
  const { pen, colour } = sight;
  pen.lineWidth = 2;
  for (const ring of ringsOf(sight)) {
    pen.strokeStyle = colour(ring.colour);
    pen.beginPath();
    pen.arc(ring.x, ring.y, RING_RADIUS, 0, 2 * Math.PI);
    pen.stroke();
  }
}

/** @param {Sight} sight */
function paintTierNames({ pen, colour, scene, geometry, camera }) {
  pen.fillStyle = colour("card");
  pen.fillRect(0, 0, GUTTER - 4, camera.height);
  pen.fillStyle = colour("soft");
  planOf(scene.fabric).rows.forEach((row, tier) => {
    if (row.length === 0) return;
    pen.save();
    pen.translate(GUTTER / 2 - 1, geometry.tierHeights[tier]);
    pen.rotate(-Math.PI / 2);
    pen.fillText(["Hosts", "Leaves", "Spines", "Cores"][tier] ?? `Tier ${tier}`, 0, 0);
    pen.restore();
  });
}

/**
 * Shows which part is in view, and where the faults outside it lie.
 * @param {Sight} sight
 */
function paintScrollBar(sight) {
  const { pen, colour, scene, camera, ranks } = sight;
  if (camera.zoom === 1) return;
  const [span, y] = [spanOf(camera), camera.height - 11];
  pen.fillStyle = colour("line");
  pen.fillRect(GUTTER, y, span, 4);
  pen.fillStyle = colour("soft");
  pen.fillRect(GUTTER + camera.left * span, y, Math.max(span / camera.zoom, 4), 4);
  scene.fabric.links.forEach(({ b }, link) => {
    if (!standsOut(sight, link)) return;
    pen.fillStyle = colour(shadesOf(scene.colouring)[ranks[link]].colour);
    pen.fillRect(GUTTER + planOf(scene.fabric).across[b] * span - 1, y - 3, 2, 10);
  });
}
