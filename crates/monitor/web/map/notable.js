// @ts-check
// What is most worth a look on the map, while nothing is selected.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { percent, plural, portName, shortName } from "../core/format.js";
import { cableHref, href, mapHref } from "../core/route.js";
import { weightOf } from "../core/seen.js";
import { section } from "../parts/basics.js";
import { isDead, presenceName } from "../parts/cable.js";
import { remarkOn, rows } from "./rows.js";

const GRAVITY = { error: 2, warning: 1, unknown: null, ok: 0 };

/**
 * The heading, a link's weight or null if that is unknown, and what no link does if none has any.
 * @type {Record<import("./colours.js").Colouring, [string, (cable: Api.MapLink) => number | null, string]>}
 */
const ORDERS = {
  health: ["Links with faults", ({ health }) => GRAVITY[health], "has a fault"],
  errors: ["Most errors in the last hour", (cable) => weightOf(cable.error_count), "has had an error"],
  load: ["Busiest links", ({ load }) => load, "carries traffic"],
};

/**
 * The GUIDs of the switches whose alert fires. It outlasts the sight of them, and its first port is their own.
 * @param {string} subnet
 * @param {Api.Overview} site
 */
function reportedDown(subnet, site) {
  const all = (site.alerts.length < site.alerts_firing && api.alerts({}).data?.alerts) || site.alerts;
  const own = all.filter((alert) => alert.kind === "switch-down" && alert.subnet === subnet);
  return new Set(own.map(({ ports }) => ports[0]?.guid));
}

/**
 * @param {Api.FabricMap} fabric
 * @param {import("./colours.js").Colouring} colouring
 * @param {Api.Overview} site
 */
export function notable({ devices, links: all, subnet }, colouring, site) {
  const [heading, weight, predicate] = ORDERS[colouring];
  const reported = reportedDown(subnet, site);
  /** @param {Api.Device} device */
  const isDeadSwitch = (device) =>
    device.kind === "switch" && (isDead(device) || (device.presence === "unseen" && reported.has(device.guid)));
  const dead = devices.filter(isDeadSwitch);
  // A dead switch stands for its cables.
  const links = all.filter(({ a, b }) => !isDeadSwitch(devices[a]) && !isDeadSwitch(devices[b]));
  const chosen = links.filter(weight).sort((a, b) => Number(weight(b)) - Number(weight(a)));
  const unknown = links.filter((cable) => weight(cable) === null).length;

  const switches = rows(dead, (device) => ({
    to: mapHref({ subnet, device: device.guid }),
    tone: "error",
    name: shortName(device.name),
    remark: isDead(device) ? presenceName(device).toLowerCase() : "down, and now out of sight",
  }));
  /** @type {(cable: Api.MapLink) => import("./rows.js").Row} */
  const describe = (cable) => {
    const a = { ...devices[cable.a], port: cable.a_port };
    const b = { ...devices[cable.b], port: cable.b_port };
    const remark = colouring === "load" ? percent(cable.load) : remarkOn(cable);
    return { to: cableHref(a, subnet), tone: cable.health, name: `${portName(a)} ↔ ${portName(b)}`, remark };
  };
  const list = rows(chosen, describe, { toAll: href("links", { subnet, order: colouring }) });
  const which = unknown > 0 ? "link in sight" : dead.length > 0 ? "other link" : "link";
  const isSaved = site.subnets.some(({ name, live }) => name === subnet && !live);
  return [
    dead.length > 0 && section("Switches that are down", switches),
    section(heading, chosen.length > 0 ? list : unknown < links.length && h("p", {}, `No ${which} ${predicate}.`)),
    unknown > 0 &&
      h("p.note", {}, `For ${plural(unknown, "link")} this is unknown.`, isSaved && " The topology is from a file."),
    h("p.note.more", {}, "Select a cable or a device for its details. Scroll to zoom, and drag to move."),
  ];
}
