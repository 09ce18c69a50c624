// @ts-check
// The order of things on the map, which does not depend on its size. Devices and links go by their positions in the
// monitor's lists.

import { shortName } from "../core/format.js";

/**
 * Hosts that stand together, under their leaf if they have one.
 * @typedef {{ leaf: number | undefined, hosts: number[] }} Rack
 */
/**
 * @typedef {object} Plan
 * @property {number[][]} rows The devices of each tier from left to right, hosts first.
 * @property {Rack[]} racks
 * @property {number[]} across Where each device stands, from 0 at the left to 1.
 * @property {number[][]} linksOf Each device's links.
 * @property {(number | undefined)[]} homeLink The link for which a host's place in its rack may stand.
 * @property {[number, number][]} sockets Where each link meets its two devices, from 0 at their left edge to 1.
 * @property {string[]} labels
 */

/** Each switch of a large fabric may hold an aggregation node. Their cables would cover the map. */
const MOST_STRAY_CABLES = 8;

/** @type {WeakMap<Api.FabricMap, Plan>} */
const plans = new WeakMap();

/** @param {Api.FabricMap} fabric */
export function planOf(fabric) {
  const plan = plans.get(fabric) ?? makePlan(fabric);
  plans.set(fabric, plan);
  return plan;
}

/**
 * @param {Api.MapLink} link
 * @param {number} device
 */
export function farEnd(link, device) {
  return link.a === device ? link.b : link.a;
}

/**
 * @param {Api.FabricMap} fabric
 * @returns {Plan}
 */
function makePlan({ devices, links }) {
  /** @type {number[][]} */
  const linksOf = devices.map(() => []);
  links.forEach(({ a, b }, at) => new Set([a, b]).forEach((device) => linksOf[device].push(at)));
  const neighbours = (/** @type {number} */ device) => linksOf[device].map((at) => farEnd(links[at], device));
  const top = devices.reduce((most, { tier }) => Math.max(most, tier), 1);
  /** @type {number[][]} */
  const rows = Array.from({ length: top + 1 }, () => []);
  devices.forEach(({ tier }, at) => rows[tier].push(at));

  rows[1] = byPod(rows[1], (device) => neighbours(device).filter((other) => [1, 2].includes(devices[other].tier)));
  const toLeaf = (/** @type {number} */ host) => linksOf[host].find((link) => devices[links[link].a].tier === 1);
  const leafless = rows[0].filter((host) => toLeaf(host) === undefined).length;
  const homeLink = devices.map(({ tier }, at) => {
    if (tier > 0) return undefined;
    return toLeaf(at) ?? (leafless > MOST_STRAY_CABLES ? linksOf[at][0] : undefined);
  });
  const racks = racksOf(rows[1], rows[0], (host) => links[toLeaf(host) ?? -1]?.a);
  rows[0] = racks.flatMap((rack) => rack.hosts);

  const across = devices.map(() => 0.5);
  racks.forEach(({ leaf, hosts }, at) => {
    for (const device of leaf === undefined ? hosts : [leaf, ...hosts]) across[device] = (at + 0.5) / racks.length;
  });
  for (const row of rows.slice(2)) {
    // A switch stands above the middle of those below it. Near ties keep the order of the names.
    const middle = (/** @type {number} */ device) => {
      const below = neighbours(device).filter((other) => devices[other].tier === devices[device].tier - 1);
      const places = below.map((other) => across[other]);
      return Math.round((Math.min(...places, 1) + Math.max(...places, 0)) * racks.length);
    };
    const middles = new Map(row.map((device) => [device, middle(device)]));
    if (row !== rows[top]) row.sort((a, b) => (middles.get(a) ?? 0) - (middles.get(b) ?? 0));
    row.forEach((device, at) => (across[device] = (at + 0.5) / row.length));
  }
  const sockets = socketsOf(devices, links, linksOf, across);
  return { rows, racks, across, linksOf, homeLink, sockets, labels: labelsOf(devices) };
}

/**
 * Leaves that share the switches above them stand together.
 * @param {number[]} leaves
 * @param {(device: number) => number[]} near
 */
function byPod(leaves, near) {
  /** @type {Map<number, number>} */
  const pods = new Map();
  for (const first of leaves) {
    const pending = [first];
    for (const device of pending) {
      if (pods.has(device)) continue;
      pods.set(device, first);
      pending.push(...near(device));
    }
  }
  return [...leaves].sort((a, b) => (pods.get(a) ?? 0) - (pods.get(b) ?? 0));
}

/**
 * @param {number[]} leaves
 * @param {number[]} hosts
 * @param {(host: number) => number | undefined} leafOf
 * @returns {Rack[]}
 */
function racksOf(leaves, hosts, leafOf) {
  /** @type {Map<number | undefined, number[]>} */
  const members = new Map([...leaves, undefined].map((leaf) => [leaf, []]));
  hosts.forEach((host) => members.get(leafOf(host))?.push(host));
  /** @type {Rack[]} */
  const racks = leaves.map((leaf) => ({ leaf, hosts: members.get(leaf) ?? [] }));
  // The fullest rack sets the size of all hosts, so those without a leaf must not make a fuller one.
  const size = racks.reduce((most, rack) => Math.max(most, rack.hosts.length), 2);
  const strays = members.get(undefined) ?? [];
  for (let at = 0; at < strays.length; at += size) racks.push({ leaf: undefined, hosts: strays.slice(at, at + size) });
  return racks;
}

/**
 * Each cable has a place of its own on a device's edge, so that parallel ones stay apart.
 * @param {Api.Device[]} devices
 * @param {Api.MapLink[]} links
 * @param {number[][]} linksOf
 * @param {number[]} across
 */
function socketsOf(devices, links, linksOf, across) {
  /** @type {[number, number][]} */
  const sockets = links.map(() => [0.5, 0.5]);
  linksOf.forEach((own, device) => {
    const far = (/** @type {number} */ link) => farEnd(links[link], device);
    for (const isDownward of [true, false]) {
      const side = own.filter((link) => devices[far(link)].tier < devices[device].tier === isDownward);
      side.sort((a, b) => across[far(a)] - across[far(b)] || far(a) - far(b) || a - b);
      side.forEach((link, at) => (sockets[link][links[link].a === device ? 0 : 1] = (at + 1) / (side.length + 1)));
    }
  });
  return sockets;
}

/**
 * A machine's only adapter goes by the machine's name.
 * @param {Api.Device[]} devices
 */
function labelsOf(devices) {
  const adapters = new Map();
  devices.forEach(({ host }) => adapters.set(host, (adapters.get(host) ?? 0) + 1));
  return devices.map(({ host, name }) => (host !== null && adapters.get(host) === 1 ? host : shortName(name)));
}
