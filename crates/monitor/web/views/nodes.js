// @ts-check
// The machines, as Slurm and their health checks see them.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, addressOf, count, moment, plural, size } from "../core/format.js";
import { cableHref, href } from "../core/route.js";
import { choice, chosenOf, empty, figure, filterChip, hasChosenNode, heading, link } from "../parts/basics.js";
import { mark, portion, quoted, searchBox, searched, whenLoaded } from "../parts/basics.js";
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
    const showsAll = chosenOf("show", FILTERS) === "all";
    const chosen = all.filter((node) => (showsAll || node.health !== "ok") && hasChosenNode([node.name]));
    chosen.sort((a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health));
    const textsOf = (/** @type {Api.Node} */ node) => [
      ...[node.name, stateOf(node), node.slurm?.partitions, node.slurm?.reason, node.slurm?.reason_user],
      ...remarks(node),
      ...node.ports.map(addressOf),
    ];
    const found = searched(chosen, textsOf, chosen.length === all.length);
    if (found.length === 0) return empty(all.length > 0 ? "No node fits." : "No node is known yet.");
    return longTable(columns(site, all), found, ({ name }) => name);
  });
  const tools = [filterChip("node", "Only"), searchBox("Name, state, LID or GUID"), choice("Filter", "show", FILTERS)];
  return [heading("Nodes", tools), list];
}

/** @param {Api.Node} node */
function stateOf({ slurm }) {
  return slurm ? [slurm.state, ...slurm.flags].join(", ").replaceAll("_", " ") : UNKNOWN;
}

/**
 * Slurm's own reason says more than the alert that quotes it.
 * @param {Api.Node} node
 */
function remarks({ alerts, unreachable, slurm }) {
  const others = alerts.filter(({ kind }) => !slurm?.reason || !["node-down", "node-drained"].includes(kind));
  return [...others.map(({ summary, subnet }) => quoted(summary, subnet)), ...(unreachable ? [unreachable] : [])];
}

/** @param {Api.SlurmNode} node */
function reasonOf({ reason, reason_user: user, reason_time: time }) {
  const origin = [user !== null && `by ${user}`, time !== null && `at ${moment(time)}`].filter(Boolean).join(" ");
  return reason && [h("p.reason", {}, reason), origin && h("p.note", {}, `Set ${origin}`)];
}

/** @param {Api.NodePort} end */
function adapter(end) {
  const guid = h("span.note", {}, end.port_guid ?? end.guid);
  return h("p", { title: addressOf(end) }, link(cableHref(end, end.subnet), `LID ${end.lid ?? UNKNOWN}`), " ", guid);
}

/**
 * @param {Api.Overview} site
 * @param {Api.Node[]} all
 * @returns {(import("../parts/table.js").Column<Api.Node> | false)[]}
 */
function columns(site, all) {
  const hasSlurm = all.some((node) => node.slurm !== null);
  /** @param {Api.Node} node */
  const name = (node) => [
    h("span.status", {}, mark(node.health), h("b", {}, node.name)),
    node.slurm && reasonOf(node.slurm),
    remarks(node).map((remark) => h("p.note", {}, remark)),
  ];
  /** @param {Api.Node} node */
  const gpus = ({ name: node, slurm, gpus: seen }) => {
    const text = slurm?.gpus ? portion(slurm.gpus_allocated, slurm.gpus, count) : seen.length > 0 && count(seen.length);
    return seen.length > 0 ? link(href("gpus", { node }), text) : text;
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
    site.slurm !== null && {
      title: "Jobs",
      cell: ({ name: node, jobs }) => jobs.length > 0 && link(href("jobs", { node }), plural(jobs.length, "job")),
      sortBy: ({ jobs }) => jobs.length,
    },
    site.subnets.length > 0 && { title: "On the fabric", cell: ({ ports }) => ports.map(adapter) },
  ];
}
