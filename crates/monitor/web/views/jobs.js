// @ts-check
// Slurm's queue, with the state of the links that each running job crosses.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, count, duration, some, words } from "../core/format.js";
import { mapHref } from "../core/route.js";
import { clockOf, isExact, least, tally, weightOf } from "../core/seen.js";
import { choice, chosenOf, dated, empty, figure, filterChip, hasChosenNode, heading } from "../parts/basics.js";
import { link, searchBox, searched, status, whenLoaded } from "../parts/basics.js";
import { longTable } from "../parts/table.js";

/** @type {[string, string][]} */
const FILTERS = [
  ["all", "All"],
  ["running", "Running"],
  ["pending", "Pending"],
];

/** @type {import("./all.js").Draw} */
export function jobs(_, site) {
  const hasFabric = site.subnets.length > 0;
  const state = chosenOf("show", FILTERS);
  const list = whenLoaded(api.jobs(), ({ note, jobs: all }) => {
    const chosen = all.filter((job) => (state === "all" || job.state === state) && hasChosenNode(job.nodes));
    chosen.sort((a, b) => Number(jobHealth(b) === "error") - Number(jobHealth(a) === "error"));
    const found = searched(chosen, (job) => [
      ...[job.id, job.name, job.user, job.account, job.partition, job.state, job.reason],
      ...job.nodes,
    ]);
    if (!site.slurm) return empty("The queue has not been read.");
    if (all.length === 0) return dated(site.slurm.seen, empty("The queue is empty."));
    if (found.length === 0) return dated(site.slurm.seen, empty("No job fits."));
    const hasGpus = all.some((job) => job.gpus);
    return [longTable(columns(hasFabric, hasGpus), found, ({ id }) => id), hasFabric && h("p.note", {}, note)];
  });
  const tools = [filterChip("node", "On"), searchBox("Job, user, node or reason"), choice("State", "show", FILTERS)];
  return [heading("Queue", tools), list];
}

/**
 * For how long it is known to have run, or to have waited.
 * @param {Api.Job} job
 */
function ageOf({ state, submitted, started, seen }) {
  const [from, to] = [state === "pending" ? submitted : started, clockOf(seen)];
  return from === null || to === null ? null : Math.floor(to - from);
}

/** @param {Api.Job} job */
export function jobTime(job) {
  const [age, limit] = [ageOf(job), job.time_limit_seconds];
  if (job.state === "pending") return age === null ? figure(UNKNOWN) : `waits ${duration(age)}`;
  return [figure(duration(age)), limit !== null && h("span.soft", {}, ` of ${duration(limit)}`)];
}

/**
 * That of its links. It is sound only if each of them was seen to be.
 * @param {Api.Job} job
 * @returns {Api.Health}
 */
export function jobHealth({ crossing }) {
  if (crossing && least(crossing.sick) > 0) return "error";
  return crossing && isExact(crossing.sick) ? "ok" : "unknown";
}

/** @param {Api.Job} job */
export function jobLinks(job) {
  const health = jobHealth(job);
  if (job.state !== "running") return null;
  if (!job.crossing || health === "unknown") return figure(UNKNOWN);
  const { links, sick } = job.crossing;
  if (health === "ok") return least(links) > 0 ? status("ok", tally(links, "link")) : "none";
  return status("error", `${tally(sick)}${isExact(links) ? ` of ${tally(links)}` : ""} faulty`);
}

/**
 * @param {boolean} hasFabric
 * @param {boolean} hasGpus
 * @returns {(import("../parts/table.js").Column<Api.Job> | false)[]}
 */
function columns(hasFabric, hasGpus) {
  return [
    { title: "Job", cell: ({ id }) => (hasFabric ? link(mapHref({ job: id }), id) : id), sortBy: ({ id }) => id },
    { title: "Name", kind: "text", cell: ({ name }) => name, sortBy: ({ name }) => name },
    { title: "User", cell: ({ user }) => user, sortBy: ({ user }) => user },
    { title: "Partition", cell: ({ partition }) => partition, sortBy: ({ partition }) => partition },
    { title: "State", cell: ({ state }) => words(state), sortBy: ({ state }) => state },
    { title: "Time", cell: jobTime, sortBy: ageOf },
    { title: "CPUs", kind: "number", cell: ({ cpus }) => figure(count(cpus)), sortBy: ({ cpus }) => cpus },
    hasGpus && { title: "GPUs", kind: "number", cell: ({ gpus }) => figure(count(gpus)), sortBy: ({ gpus }) => gpus },
    {
      title: "Nodes, or why it waits",
      kind: "text",
      cell: ({ nodes, reason }) => (nodes.length > 0 ? some(nodes, 2) : h("span.soft", {}, reason)),
      sortBy: ({ nodes }) => nodes.length,
    },
    hasFabric && { title: "Links", cell: jobLinks, sortBy: ({ crossing }) => crossing && weightOf(crossing.sick) },
  ];
}
