// @ts-check
// Slurm's queue, with the state of the links that each running job crosses.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, count, duration, plural, since, some, words } from "../core/format.js";
import { mapHref } from "../core/route.js";
import { choice, chosenOf, empty, figure, heading, link, searchBox, searched } from "../parts/basics.js";
import { status, whenLoaded } from "../parts/basics.js";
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
    const chosen = all.filter((job) => state === "all" || job.state === state);
    chosen.sort((a, b) => Number(Boolean(b.sick_link_count)) - Number(Boolean(a.sick_link_count)));
    const found = searched(chosen, (job) => [job.id, job.name, job.user, job.account, job.partition, ...job.nodes]);
    if (all.length === 0) return empty(site.slurm ? "The queue is empty." : "The queue has not been read.");
    if (found.length === 0) return empty("No job fits.");
    const hasGpus = all.some((job) => job.gpus);
    return [longTable(columns(hasFabric, hasGpus), found, ({ id }) => id), hasFabric && h("p.note", {}, note)];
  });
  return [heading("Queue", searchBox("Job, user, partition or node"), choice("State", "show", FILTERS)), list];
}

/** @param {Api.Job} job */
export function jobTime({ state, submitted, started, time_limit_seconds: limit }) {
  if (state === "pending") return submitted === null ? figure(UNKNOWN) : `waits ${since(submitted)}`;
  return [figure(since(started)), limit !== null && h("span.soft", {}, ` of ${duration(limit)}`)];
}

/** @param {Api.Job} job */
export function jobLinks({ state, link_count: links, sick_link_count: sick }) {
  if (state !== "running") return null;
  if (links === null || sick === null) return figure(UNKNOWN);
  if (sick > 0) return status("error", `${count(sick)} of ${count(links)} faulty`);
  return links > 0 ? status("ok", plural(links, "link")) : "none";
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
    { title: "Time", cell: jobTime, sortBy: (job) => api.now() - (job.started ?? job.submitted ?? api.now()) },
    { title: "CPUs", kind: "number", cell: ({ cpus }) => figure(count(cpus)), sortBy: ({ cpus }) => cpus },
    hasGpus && { title: "GPUs", kind: "number", cell: ({ gpus }) => figure(count(gpus)), sortBy: ({ gpus }) => gpus },
    {
      title: "Nodes, or why it waits",
      kind: "text",
      cell: ({ nodes, reason }) => (nodes.length > 0 ? some(nodes, 2) : h("span.soft", {}, reason)),
      sortBy: ({ nodes }) => nodes.length,
    },
    hasFabric && { title: "Links", cell: jobLinks, sortBy: (job) => job.sick_link_count },
  ];
}
