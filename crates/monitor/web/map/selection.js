// @ts-check
// Which devices and links the address picks out.

import { planOf } from "./plan.js";

/**
 * @typedef {object} Selection
 * @property {string} id Changes when the user selects something else.
 * @property {number} [device] The selected device, or the one whose port is selected.
 * @property {number} [link] The selected cable.
 * @property {Set<number>} devices Those that are outlined, and brought into view.
 * @property {Set<number>} links Those that are drawn above the others.
 */

/**
 * @param {Api.FabricMap} fabric
 * @param {{ guid?: string, port?: number, job?: Api.JobDetail, found?: Api.Found }} wanted
 * @returns {Selection}
 */
export function select(fabric, { guid, port, job, found }) {
  const { linksOf } = planOf(fabric);
  /** @type {(device: number, number: number) => number | undefined} */
  const linkAtPort = (device, number) =>
    linksOf[device]?.find((at) => {
      const { a, a_port, b, b_port } = fabric.links[at];
      return (a === device && a_port === number) || (b === device && b_port === number);
    });

  const device = guid ? fabric.devices.findIndex((each) => each.guid === guid.toLowerCase()) : -1;
  if (device >= 0) {
    const id = `${guid} ${port}`;
    // A host with one cable has nothing more to show than that cable.
    const isOnlyCable = fabric.devices[device].tier === 0 && linksOf[device].length === 1;
    const link = port === undefined ? (isOnlyCable ? linksOf[device][0] : undefined) : linkAtPort(device, port);
    if (link === undefined) return { id, device, devices: new Set([device]), links: new Set(linksOf[device]) };
    return { id, device, link, devices: new Set([fabric.links[link].a, fabric.links[link].b]), links: new Set([link]) };
  }
  const places = new Map(fabric.devices.map((each, at) => [each.guid, at]));
  if (job) {
    const links = job.links.flatMap(({ a }) => linkAtPort(places.get(a.guid) ?? -1, a.port) ?? []);
    const nodes = new Set(job.job.nodes.map((name) => name.split(".")[0].toLowerCase()));
    const hosts = fabric.devices.flatMap(({ host }, at) => (host && nodes.has(host.toLowerCase()) ? at : []));
    return { id: `job ${job.job.id}`, devices: new Set(hosts), links: new Set(links) };
  }
  const here = found?.devices.filter(({ subnet }) => subnet === fabric.subnet) ?? [];
  const matches = here.flatMap((each) => places.get(each.guid) ?? []);
  const cables = here.flatMap((each) => (each.port && linkAtPort(places.get(each.guid) ?? -1, each.port)) ?? []);
  return { id: found ? `search ${matches}` : "", devices: new Set(matches), links: new Set(cables) };
}
