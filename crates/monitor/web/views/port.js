// @ts-check
// A port and the other end of its cable: trends, counters and jobs.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, cableName, count, portName, size } from "../core/format.js";
import { cableHref } from "../core/route.js";
import { isOld } from "../core/seen.js";
import { choice, chosenOf, empty, figure, heading, section, whenLoaded } from "../parts/basics.js";
import { cableCharts, cableEnds, cableFacts, cableJobs, isError } from "../parts/cable.js";
import { RANGES } from "../parts/chart.js";
import { alertCard } from "../parts/problem.js";
import { table } from "../parts/table.js";

/** @type {import("./all.js").Draw} */
export function port({ path: [guid = "", number = ""], query }, site) {
  if (!/^\d{1,3}$/.test(number)) return empty("This address names no port.");
  return whenLoaded(api.port(guid, Number(number), query.subnet), (detail) => {
    const { subnet, alerts, note } = detail;
    const cable = detail.port.link;
    const ends = endsOf(detail);
    const seconds = Number(chosenOf("range", RANGES));
    const toMap = h("a.button", { href: cableHref(ends[0], subnet) }, "Show on the map");
    return [
      heading(cable ? cableName(cable) : portName(ends[0]), choice("Time", "range", RANGES), toMap),
      cable && h("div.strip", {}, cableFacts(cable), cableEnds(cable)),
      h(
        "div.stack",
        {},
        alerts.map((alert) => alertCard(alert, { isAtItsPlace: true })),
      ),
      h("div.charts", {}, Object.values(chartsOf(detail, seconds))),
      cable && site.slurm && section("Jobs that cross it", cableJobs(cable, note)),
      section("Counters", counters(ends, subnet)),
    ];
  });
}

/**
 * @param {Api.PortDetail} detail
 * @returns {Api.PortRef[]}
 */
function endsOf({ device, port: { port: number, link } }) {
  return link ? [link.a, link.b] : [{ guid: device.guid, name: device.name, port: number }];
}

/**
 * @param {Api.PortDetail} detail
 * @param {number} seconds
 */
export function chartsOf(detail, seconds) {
  const loads = endsOf(detail).map((end) => ({ end, ...api.history(end, detail.subnet, seconds) }));
  const missing = loads.find(({ data }) => !data);
  if (missing) return { errors: whenLoaded(missing, () => null), traffic: null };
  return cableCharts(
    loads.flatMap(({ end, data }) => (data ? { end, ...data } : [])),
    seconds,
  );
}

/**
 * @param {Api.PortRef[]} ends
 * @param {string} subnet
 */
function counters(ends, subnet) {
  const ports = ends.map((end) => api.port(end.guid, end.port, subnet).data?.port);
  const names = [...new Set(ports.flatMap((each) => Object.keys(each?.counters ?? {})))];
  /** @param {string} name */
  const weight = (name) => (isError(name) ? 1 + Number(ports.some((each) => each?.counters[name])) : 0);
  names.sort((a, b) => weight(b) - weight(a));
  /** @type {(of: Api.Port | undefined, name: string) => import("../core/dom.js").Content} */
  const cell = (of, name) => {
    if (name === "state") return figure(of?.state ?? UNKNOWN);
    const value = of?.counters[name];
    const text = name.endsWith("_bytes") ? size(value) : count(value);
    return [figure(text, isError(name) && Boolean(value)), of?.saturated.includes(name) && " (saturated)"];
  };
  /** @type {import("../parts/table.js").Column<{ name: string }>[]} */
  const values = ends.map((end, at) => ({
    title: portName(end),
    kind: "number",
    cell: ({ name }) => (name === "guid" ? end.guid : cell(ports[at], name)),
  }));
  // An end that is out of sight has no counters, so only those of the other can be old.
  const seen = ports.find((each) => each && !isOld(each.seen))?.seen ?? ports[0]?.seen;
  return [
    ports.map((each, at) => each?.error && h("p.bad", {}, `${portName(ends[at])}: ${each.error}`)),
    table(
      [{ title: "Since the last reset", cell: ({ name }) => name }, ...values],
      ["guid", "state", ...names].map((name) => ({ name, seen })),
      ({ name }) => name,
    ),
  ];
}
