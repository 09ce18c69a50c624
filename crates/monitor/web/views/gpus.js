// @ts-check
// Every GPU that could be read.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, count, size, some, withUnit } from "../core/format.js";
import { href } from "../core/route.js";
import { empty, figure, filterChip, hasChosenNode, heading, link, meter, portion } from "../parts/basics.js";
import { searchBox, searched, whenLoaded } from "../parts/basics.js";
import { longTable } from "../parts/table.js";

/**
 * @param {string} title
 * @param {(gpu: Api.Gpu) => number | null} value
 * @param {(value: number | null) => import("../core/dom.js").Content} write
 * @returns {import("../parts/table.js").Column<Api.Gpu>}
 */
function numbers(title, value, write) {
  return { title, kind: "number", cell: (gpu) => write(value(gpu)), sortBy: value };
}

/** @type {import("../parts/table.js").Column<Api.Gpu>[]} */
const COLUMNS = [
  { title: "GPU", cell: ({ node, index }) => [h("b", {}, node), ` GPU ${index}`], sortBy: ({ node }) => node },
  { title: "Model", cell: ({ model }) => figure(model ?? UNKNOWN), sortBy: ({ model }) => model ?? "" },
  { title: "Use", cell: ({ utilization }) => meter(utilization), sortBy: ({ utilization }) => utilization },
  {
    title: "Memory",
    cell: (gpu) => portion(gpu.memory_used_bytes, gpu.memory_total_bytes, size),
    sortBy: (gpu) => gpu.memory_used_bytes,
  },
  numbers(
    "Heat",
    (gpu) => gpu.temperature_celsius,
    (value) => figure(withUnit(value, "°C")),
  ),
  numbers(
    "Power",
    (gpu) => gpu.power_watts,
    (value) => figure(withUnit(value, "W")),
  ),
  numbers(
    "Uncorrected ECC",
    (gpu) => gpu.uncorrected_ecc_errors,
    (value) => figure(count(value), Boolean(value)),
  ),
  numbers(
    "Last Xid",
    (gpu) => gpu.last_xid,
    (value) => figure(value === 0 ? "none" : count(value), Boolean(value)),
  ),
];

/** @type {import("./all.js").Draw} */
export function gpus() {
  const list = whenLoaded(api.nodes(), ({ nodes }) => {
    const all = nodes.flatMap((node) => node.gpus);
    const chosen = all.filter(({ node }) => hasChosenNode([node]));
    const found = searched(chosen, ({ node, model }) => [node, model]);
    const unread = nodes.filter((node) => node.unreachable && node.gpus.length === 0).map(({ name }) => name);
    const nothing = empty(all.length > 0 ? "No GPU fits." : "No GPU has been read.");
    return [
      unread.length > 0 &&
        h("p.more", {}, "Could not be read: ", link(href("nodes", { show: "sick" }), some(unread, 8))),
      found.length > 0 ? longTable(COLUMNS, found, ({ node, index }) => `${node} ${index}`) : nothing,
    ];
  });
  return [heading("GPUs", filterChip("node", "On"), searchBox("Node or model")), list];
}
