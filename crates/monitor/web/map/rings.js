// @ts-check
// One bad cable among thousands must catch the eye, and be easy to hit. So it gets a ring.

import { isDead } from "../parts/cable.js";
import { shadesOf } from "./colours.js";
import { pointOn } from "./geometry.js";

export const RING_RADIUS = 15;

/** More faults than this are plain to see. */
const MOST_RINGS = 40;
/** So is the cable of a device that is drawn wider than this. */
const PLAIN_WIDTH = 24;

/**
 * @param {import("./paint.js").Sight} sight
 * @returns {{ link: number, colour: string, x: number, y: number }[]}
 */
export function ringsOf({ scene: { fabric, colouring }, ranks, geometry }) {
  const shades = shadesOf(colouring);
  const faults = [...ranks.keys()].filter((link) => shades[ranks[link]].standsOut);
  if (faults.length > MOST_RINGS) return [];
  return faults.flatMap((link) => {
    const { a, b } = fabric.links[link];
    const box = geometry.boxes[b];
    const isOfHost = fabric.devices[b].tier === 0;
    const isOfDeadSwitch = isDead(fabric.devices[a]) || (!isOfHost && isDead(fabric.devices[b]));
    if (box.width > PLAIN_WIDTH || isOfDeadSwitch) return [];
    const middle = { x: box.x + box.width / 2, y: box.y + box.height / 2 };
    return { link, colour: shades[ranks[link]].colour, ...(isOfHost ? middle : pointOn(geometry.wires[link], 0.5)) };
  });
}

/**
 * The link of the nearest ring around this point.
 * @param {import("./paint.js").Sight} sight
 * @param {number} x
 * @param {number} y
 * @returns {number | undefined}
 */
export function ringAt(sight, x, y) {
  const rings = ringsOf(sight).map((ring) => ({ link: ring.link, distance: Math.hypot(ring.x - x, ring.y - y) }));
  return rings.filter(({ distance }) => distance <= RING_RADIUS + 3).sort((a, b) => a.distance - b.distance)[0]?.link;
}
