// @ts-check
// Where an arrow key leads.

import { farEnd, planOf } from "./plan.js";

/**
 * Left and right go along a tier, up and down along a cable. With nothing selected, any of them starts at
 * the top.
 * @param {Api.FabricMap} fabric
 * @param {number | undefined} device
 * @param {string} key
 * @returns {number | undefined}
 */
export function step(fabric, device, key) {
  const { rows, linksOf, across } = planOf(fabric);
  if (device === undefined) return rows.filter((row) => row.length > 0).at(-1)?.[0];
  const { tier } = fabric.devices[device];
  if (key === "ArrowLeft" || key === "ArrowRight") {
    return rows[tier][rows[tier].indexOf(device) + (key === "ArrowLeft" ? -1 : 1)] ?? device;
  }
  const direction = key === "ArrowUp" ? 1 : -1;
  const neighbours = linksOf[device].map((link) => farEnd(fabric.links[link], device));
  const beyond = neighbours.filter((other) => Math.sign(fabric.devices[other].tier - tier) === direction);
  const distance = (/** @type {number} */ other) => Math.abs(across[other] - across[device]);
  return beyond.sort((a, b) => distance(a) - distance(b) || a - b)[0] ?? device;
}
