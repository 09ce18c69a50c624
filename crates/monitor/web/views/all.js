// @ts-check
// The views, in the order of their tabs.

import { alerts } from "./alerts.js";
import { events } from "./events.js";
import { findings } from "./findings.js";
import { gpus } from "./gpus.js";
import { jobs } from "./jobs.js";
import { links } from "./links.js";
import { map } from "./map.js";
import { nodes } from "./nodes.js";
import { overview } from "./overview.js";
import { port } from "./port.js";
import { report } from "./report.js";

/** @typedef {(route: import("../core/route.js").Route, site: Api.Overview) => import("../core/dom.js").Content} Draw */
/**
 * @typedef {object} View
 * @property {string} name In the address.
 * @property {string} title
 * @property {Draw} draw
 * @property {string} [key] Follows `g`. A view without one has no tab.
 * @property {RegExp} [needs] It has a tab if the site has such a source.
 * @property {(site: Api.Overview) => number} [badge]
 */

/** @type {View[]} */
export const VIEWS = [
  { name: "overview", title: "Overview", key: "o", draw: overview },
  { name: "map", title: "Map", key: "m", draw: map, needs: /^fabric:/ },
  { name: "links", title: "Links", key: "l", draw: links, needs: /^fabric:/ },
  { name: "nodes", title: "Nodes", key: "n", draw: nodes, needs: /^(slurm|health|gpus)$/ },
  { name: "gpus", title: "GPUs", key: "u", draw: gpus, needs: /^gpus$/ },
  { name: "jobs", title: "Queue", key: "q", draw: jobs, needs: /^slurm$/ },
  {
    name: "alerts",
    title: "Alerts",
    key: "a",
    draw: alerts,
    badge: (site) => site.alerts_firing - site.alerts_silenced,
  },
  { name: "findings", title: "Findings", key: "f", draw: findings },
  { name: "events", title: "Events", key: "e", draw: events },
  { name: "report", title: "Job report", key: "r", draw: report, needs: /^job-report$/ },
  { name: "ports", title: "Trends", draw: port },
];

/** @param {Api.Overview | undefined} site */
export function tabsOf(site) {
  return VIEWS.filter(({ key, needs }) => key && (!needs || site?.sources.some(({ name }) => needs.test(name))));
}
