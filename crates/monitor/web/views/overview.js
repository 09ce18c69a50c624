// @ts-check
// First what is wrong, then the totals, then where they come from.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, ago, compact, count, duration, percent, plural, shortName } from "../core/format.js";
import { some, sourceName, sourceState, speed, words } from "../core/format.js";
import { live } from "../core/live.js";
import { href } from "../core/route.js";
import { isCurrent, isOld, timeOf } from "../core/seen.js";
import { choice, chosenOf, facts, figure, link, mark, portion, section, status } from "../parts/basics.js";
import { RANGES, chart, runsOf } from "../parts/chart.js";
import { alertCard } from "../parts/problem.js";
import { table } from "../parts/table.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {(trend: string, name?: string) => import("../parts/chart.js").Line} Trends */

const MOST_ALERTS = 5;

/** @type {import("./all.js").Draw} */
export function overview(_, site) {
  const loud = site.alerts.filter((alert) => alert.silenced_by === null);
  const firing = site.alerts_firing - site.alerts_silenced;
  const seconds = Number(chosenOf("range", RANGES));
  const trends = api.trends(seconds).data?.trends;
  /** @type {Trends} */
  const line = (trend, name = "") => lineOf(trends?.find((each) => each.name === trend), name);
  const tiles = [
    ...site.subnets.map((subnet) => subnetTile(subnet, line, seconds)),
    site.slurm && slurmTile(site.slurm, line, seconds),
    site.gpus && site.gpus.gpus !== 0 && gpuTile(site.gpus, line, seconds),
  ].filter(Boolean);
  return [
    verdict(site, loud, firing),
    h(
      "div.stack",
      {},
      loud.slice(0, MOST_ALERTS).map((alert) => alertCard(alert)),
    ),
    firing > MOST_ALERTS && h("p.more", {}, link("#/alerts", `All ${count(firing)} alerts`)),
    tiles.length > 0 && [
      h("div.heading.minor", {}, h("h2", {}, "Totals"), choice("Time", "range", RANGES)),
      h("div.tiles", {}, tiles),
    ],
    section("Sources", sources(site.sources)),
    h(
      "p.note",
      {},
      `Beowright ${site.version} · `,
      link("api/v1/openapi.json", "API"),
      " · ",
      link("metrics", "Metrics"),
    ),
  ];
}

/**
 * @param {Api.Trend | undefined} trend
 * @param {string} name
 * @returns {import("../parts/chart.js").Line}
 */
function lineOf(trend, name) {
  if (!trend) return { name, runs: [], seen: { when: "never" } };
  const afterGaps = new Set(trend.after_gaps);
  const readings = trend.points.map((point, at) => ({ point, isAfterGap: afterGaps.has(at) }));
  return { name, runs: runsOf(readings), seen: trend.seen };
}

/**
 * @param {Api.Overview} site
 * @param {Api.Alert[]} loud
 */
function hurt(site, loud) {
  const ended = new Set(site.jobs_ended);
  const named = loud.flatMap((alert) => alert.jobs).filter(({ id }) => !ended.has(id));
  const jobs = new Map(named.map((job) => [job.id, job.user]));
  const doubt = site.slurm && !isOld(site.slurm.seen) ? "" : ", if still running";
  return jobs.size > 0 && `${plural(jobs.size, "job")} of ${some([...new Set(jobs.values())])} may be hurt${doubt}.`;
}

/**
 * @param {Api.Overview} site
 * @param {Api.Alert[]} loud
 * @param {number} firing
 */
function verdict(site, loud, firing) {
  /** @type {(tone: Api.Health | Api.Severity, title: string, ...lines: (string | false)[]) => Content} */
  const say = (tone, title, ...lines) =>
    h("div.verdict", {}, mark(tone), h("div", {}, h("h1", {}, title), h("p", {}, lines.filter(Boolean).join(" "))));
  const silenced = site.alerts_silenced > 0 && `${plural(site.alerts_silenced, "alert is", "alerts are")} silenced.`;
  const doubts = [
    ...site.sources.filter(({ state }) => state !== "ok").map((source) => sourceState(source)),
    ...site.subnets.filter(({ blind }) => blind).map(({ name }) => `${sourceName(`fabric:${name}`)} is out of sight.`),
  ];

  if (live.isLost) return say("unknown", "The present state is unknown", "The monitor cannot be reached.");
  if (firing > 0) {
    const title = `${plural(firing, "problem needs", "problems need")} attention`;
    return say(loud[0]?.severity ?? "warning", title, hurt(site, loud), silenced);
  }
  if (doubts.length > 0) return say("unknown", "Not everything is known", silenced || "No alert fires.", ...doubts);
  if (site.health === "unknown") return say("unknown", "Not everything is known", "Sign in to see the nodes.");
  if (silenced) return say("info", "Nothing new is wrong", silenced);
  if (site.findings > 0) return say("info", "No alert fires", `The checks have ${plural(site.findings, "finding")}.`);
  return say("ok", "Nothing is wrong", "No alert fires, and every source is up to date.");
}

/**
 * @param {Api.Dated} totals
 * @param {string} source
 * @param {string} to
 * @param {...Content} content
 */
function tile({ seen }, source, to, ...content) {
  const age = !isCurrent(seen) && status("unknown", `read ${ago(timeOf(seen))}`);
  const title = h("header", {}, h("h3", {}, link(to, sourceName(source))), age);
  return h("article.tile", { key: source, class: age && "old" }, title, content);
}

/**
 * @param {Api.Subnet} subnet
 * @param {Trends} line
 * @param {number} seconds
 */
function subnetTile(subnet, line, seconds) {
  const { name, links_down: down, links_sick: sick, links_unseen: unseen, managers } = subnet;
  const masters = managers?.filter(({ state }) => state === "master").map((master) => shortName(master.name));
  const faults = [down > 0 && `${count(down)} down`, sick > 0 && `${count(sick)} faulty`].filter(Boolean).join(", ");
  const toFaults = h("a.bad", { href: href("links", { subnet: name, show: "sick" }) }, faults);
  const lines = [line(`bytes_per_second:${name}`)];
  return tile(
    subnet,
    `fabric:${name}`,
    href("map", { subnet: name }),
    facts([
      ["Devices", `${plural(subnet.hosts, "adapter")}, ${plural(subnet.switches, "switch", "switches")}`],
      ["Links", [count(subnet.links), faults && [", ", toFaults], unseen > 0 && `, ${count(unseen)} out of sight`]],
      ["Master", figure(masters ? masters.join(", ") || "none" : UNKNOWN, masters && masters.length !== 1)],
    ]),
    subnet.live ? chart({ title: "Hosts send", lines, seconds, write: speed }) : h("p.note", {}, "A saved topology."),
  );
}

/**
 * @param {Api.SlurmSummary} slurm
 * @param {Trends} line
 * @param {number} seconds
 */
function slurmTile(slurm, line, seconds) {
  const away = h("a.bad", { href: href("nodes", { show: "sick" }) }, `${count(slurm.nodes_unavailable)} unavailable`);
  const lines = ["running", "pending"].map((name) => line(`jobs_${name}`, name));
  return tile(
    slurm,
    "slurm",
    "#/jobs",
    facts([
      ["Nodes", [count(slurm.nodes), slurm.nodes_unavailable > 0 && [", ", away]]],
      ["CPUs in use", portion(slurm.cpus_allocated, slurm.cpus, count)],
      ["Jobs", `${count(slurm.jobs_running)} running, ${count(slurm.jobs_pending)} pending`],
    ]),
    chart({ title: "Jobs", lines, seconds, write: compact }),
  );
}

/**
 * @param {Api.GpuSummary} gpus
 * @param {Trends} line
 * @param {number} seconds
 */
function gpuTile(gpus, line, seconds) {
  const lines = [line("gpu_utilization")];
  return tile(
    gpus,
    "gpus",
    "#/gpus",
    facts([
      ["GPUs", count(gpus.gpus)],
      ["Mean use", figure(percent(gpus.utilization))],
      ["Nodes not read", figure(count(gpus.nodes_unreachable), gpus.nodes_unreachable > 0)],
    ]),
    chart({ title: "Use", lines, seconds, write: percent, top: 1 }),
  );
}

/** @param {Api.Source[]} all */
function sources(all) {
  /** @type {Record<Api.Source["state"], Api.Health>} */
  const tones = { ok: "ok", starting: "unknown", stale: "warning", failing: "error" };
  /** @param {Api.Source} source */
  const stateOf = ({ state }) => {
    const name = state === "ok" ? "OK" : state;
    return live.isLost ? status("unknown", `Was ${name}`) : status(tones[state], words(name));
  };
  /** @type {(seconds: number | null) => string} */
  const ifAny = (seconds) => (seconds === null ? "" : duration(seconds));
  return table(
    [
      { title: "Source", cell: ({ name }) => sourceName(name) },
      { title: "State", cell: stateOf },
      { title: "Last worked", cell: ({ last_success: last }) => last !== null && ago(last) },
      { title: "Every", kind: "number", cell: (source) => ifAny(source.interval_seconds) },
      { title: "Takes", kind: "number", cell: (source) => ifAny(source.duration_seconds) },
    ],
    all,
    ({ name }) => name,
  );
}
