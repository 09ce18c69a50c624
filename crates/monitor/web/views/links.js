// @ts-check
// Every cable, as a table. The monitor sorts, searches and pages it.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { cableName, rate } from "../core/format.js";
import { cableHref, trendsHref } from "../core/route.js";
import { tally } from "../core/seen.js";
import { whyNoJob } from "../map/found.js";
import { choice, chosenOf, empty, faults, figure, filterChip, heading, link, meter, quoted } from "../parts/basics.js";
import { searchBox, status, whenLoaded } from "../parts/basics.js";
import { cableState } from "../parts/cable.js";
import { PAGE_ROWS, firstRow, pageLink, pager, table } from "../parts/table.js";

/** @type {[string, string][]} */
const FILTERS = [
  ["all", "All"],
  ["sick", "With faults"],
];

/** @type {[string, string][]} */
const ORDERS = [
  ["health", "Worst first"],
  ["errors", "Most errors"],
  ["load", "Busiest"],
];

/** @type {import("./all.js").Draw} */
export function links({ query }, site) {
  const sick = chosenOf("show", FILTERS) === "sick" ? "true" : null;
  const { subnet, job, q } = query;
  const wanted = { subnet, job, search: q?.trim(), sick, sort: chosenOf("order", ORDERS) };
  /** @type {[string, string][]} */
  const subnets = [
    ["", "All subnets"],
    ...site.subnets.map(({ name }) => /** @type {[string, string]} */ ([name, name])),
  ];
  const list = whenLoaded(
    api.links({ ...wanted, offset: firstRow(), limit: PAGE_ROWS }),
    ({ total, note, links: page }) => {
      const nothing = `No link fits.${wanted.search && total === 0 ? whyNoJob(site) : ""}`;
      if (page.length === 0) return empty(nothing, total > 0 && pageLink("First page", { page: null }));
      const hasJobs = site.slurm !== null;
      const rows = table(
        columns(site.subnets.length > 1, hasJobs),
        page,
        ({ subnet, a }) => `${subnet} ${a.guid} ${a.port}`,
      );
      return [rows, pager(total), hasJobs && h("p.note", {}, note)];
    },
  );
  const tools = [
    filterChip("job", "Job"),
    searchBox("Name, port, GUID, LID or job"),
    site.subnets.length > 1 && choice("Subnet", "subnet", subnets),
    choice("Filter", "show", FILTERS),
    choice("Order", "order", ORDERS),
  ];
  return [heading("Links", tools), list];
}

/**
 * @param {boolean} hasSubnets
 * @param {boolean} hasJobs
 * @returns {(import("../parts/table.js").Column<Api.Link> | false)[]}
 */
function columns(hasSubnets, hasJobs) {
  /** @param {Api.Link} cable */
  const label = ({ a, b }) => `${a.name} port ${a.port} <-> ${b.name} port ${b.port}`;
  /** @param {Api.Link} cable */
  const name = (cable) => [
    link(trendsHref(cable.a, cable.subnet), cableName(cable)),
    cable.trouble && h("p.note", {}, quoted(cable.trouble.replace(label(cable), "It"), cable.subnet)),
  ];
  return [
    { title: "State", cell: (cable) => status(cable.health, cableState(cable)) },
    { title: "Cable", kind: "text", cell: name },
    hasSubnets && { title: "Subnet", cell: ({ subnet }) => subnet },
    { title: "Rate", cell: (cable) => figure(rate(cable)) },
    { title: "Load", cell: ({ load }) => meter(load) },
    { title: "Errors, last hour", kind: "number", cell: (cable) => faults(cable.error_count) },
    hasJobs && { title: "Jobs", kind: "number", cell: (cable) => figure(tally(cable.job_count)) },
    { title: "Place", cell: ({ a, subnet }) => link(cableHref(a, subnet), "Map") },
  ];
}
