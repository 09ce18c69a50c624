// @ts-check
// The machines, as Slurm and their health checks see them.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, count, plural, size } from "../core/format.js";
import { cableHref, href } from "../core/route.js";
import { choice, chosenOf, empty, figure, heading, link, mark, portion, prose } from "../parts/basics.js";
import { searchBox, searched, whenLoaded } from "../parts/basics.js";
import { longTable } from "../parts/table.js";

/** @type {[string, string][]} */
const FILTERS = [
  ["all", "All"],
  ["sick", "With problems"],
];

/** @type {Api.Health[]} */
const WORST_FIRST = ["error", "warning", "unknown", "ok"];

/** @type {import("./all.js").Draw} */
export function nodes(_, site) {
  const list = whenLoaded(api.nodes(), ({ nodes: all }) => {
    const chosen = chosenOf("show", FILTERS) === "sick" ? all.filter((node) => node.health !== "ok") : [...all];
    chosen.sort((a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health));
    const found = searched(chosen, (node) => [node.name, stateOf(node), node.slurm?.partitions, ...remarks(node)]);
    if (found.length === 0) return empty(all.length > 0 ? "No node fits." : "No node is known yet.");
    return longTable(columns(site, all), found, ({ name }) => name);
  });
  return [heading("Nodes", searchBox("Name, state or partition"), choice("Filter", "show", FILTERS)), list];
}

/** @param {Api.Node} node */
function stateOf({ slurm }) {
  return slurm ? [slurm.state, ...slurm.flags].join(", ").replaceAll("_", " ") : UNKNOWN;
}

/** @param {Api.Node} node */
function remarks({ troubles, unreachable, slurm }) {
  const reason = slurm?.reason;
  const isNews = reason && !troubles.some((trouble) => trouble.includes(reason));
  return [...troubles, ...(isNews ? [reason] : []), ...(unreachable ? [unreachable] : [])];
}

/**
 * @param {Api.Overview} site
 * @param {Api.Node[]} all
 * @returns {(import("../parts/table.js").Column<Api.Node> | false)[]}
 */
function columns(site, all) {
  const hasSlurm = site.slurm !== null;
  /** @param {Api.Node} node */
  const name = (node) => [
    h("span.status", {}, mark(node.health), h("b", {}, node.name)),
    remarks(node).map((remark) => h("p.note", {}, prose(remark))),
  ];
  /** @param {Api.Node} node */
  const gpus = ({ name: q, slurm, gpus: seen }) => {
    const text = slurm?.gpus ? portion(slurm.gpus_allocated, slurm.gpus, count) : seen.length > 0 && count(seen.length);
    return seen.length > 0 ? link(href("gpus", { q }), text) : text;
  };
  return [
    { title: "Node", kind: "text", cell: name, sortBy: (node) => node.name },
    hasSlurm && { title: "State", cell: (node) => figure(stateOf(node)), sortBy: stateOf },
    hasSlurm && { title: "Partitions", cell: ({ slurm }) => slurm?.partitions.join(", ") },
    hasSlurm && {
      title: "CPUs in use",
      cell: ({ slurm }) => slurm && portion(slurm.cpus_allocated, slurm.cpus, count),
      sortBy: ({ slurm }) => slurm?.cpus_allocated,
    },
    hasSlurm && {
      title: "Memory in use",
      cell: ({ slurm }) => slurm && portion(slurm.memory_allocated_bytes, slurm.memory_bytes, size),
      sortBy: ({ slurm }) => slurm?.memory_allocated_bytes,
    },
    all.some((node) => node.slurm?.gpus || node.gpus.length > 0) && {
      title: "GPUs",
      cell: gpus,
      sortBy: ({ slurm }) => slurm?.gpus_allocated,
    },
    hasSlurm && {
      title: "Jobs",
      cell: ({ name: q, jobs }) => jobs.length > 0 && link(href("jobs", { q }), plural(jobs.length, "job")),
      sortBy: ({ jobs }) => jobs.length,
    },
    site.subnets.length > 0 && {
      title: "Place",
      cell: ({ name: q, ports }) =>
        ports.length > 0 &&
        link(ports.length === 1 && site.subnets.length === 1 ? cableHref(ports[0]) : href("map", { q }), "Map"),
    },
  ];
}
