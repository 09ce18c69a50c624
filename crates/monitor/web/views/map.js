// @ts-check
// The fabric by tier, with the details of what is selected beside it.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { advance, amend, mapHref, numberIn, route } from "../core/route.js";
import { redraw } from "../core/redraw.js";
import { isOld, seenOfSource } from "../core/seen.js";
import { MapCanvas } from "../map/canvas.js";
import { COLOURINGS, legend } from "../map/colours.js";
import { bestOf } from "../map/found.js";
import { panel } from "../map/panel.js";
import { select } from "../map/selection.js";
import { choice, chosenOf, searchBox, whenLoaded } from "../parts/basics.js";
import { iconButton } from "../parts/header.js";

const NOTHING = { device: null, port: null, job: null };

/** @type {MapCanvas | undefined} */
let canvas;
/** The search whose best match is to be selected, once the monitor has answered. */
let entered = "";

/** @type {import("./all.js").Draw} */
export function map({ query }, site) {
  const colouring = chosenOf("colour", COLOURINGS);
  const job = query.job ? api.job(query.job) : undefined;
  const subnet = query.subnet ?? (site.subnets.length > 1 ? job?.data?.links[0]?.subnet : undefined);
  const loaded = api.map(subnet);
  const found = query.q?.trim() ? api.search(query.q) : undefined;
  if (entered !== query.q) entered = "";
  if (entered && found?.data?.q === entered) takeBest(found.data, site);
  const subnets = site.subnets.map(({ name }) => /** @type {[string, string]} */ ([name, name]));

  const finder = searchBox("Name, port, GUID, LID or job", { oninput: onSearch, onkeydown: onSearchKey });
  const tools = h(
    "div.tools",
    {},
    finder,
    subnets.length > 1 && choice("Subnet", "subnet", subnets, { device: null, port: null }),
    choice("Colour", "colour", COLOURINGS),
    h(
      "div.zoom",
      {},
      iconButton("Zoom out", () => canvas?.zoomBy(1 / 2), "−"),
      iconButton("Zoom in", () => canvas?.zoomBy(2), "+"),
      h("button.button", { onclick: () => canvas?.showAll() }, "All"),
    ),
  );
  const body = whenLoaded(loaded, (fabric) => {
    const wanted = { guid: query.device, port: numberIn("port"), job: job?.data, found: found?.data };
    const selection = select(fabric, wanted);
    const scene = { fabric, colouring, selection, onPick: pick(fabric, subnet) };
    const size = `${plural(fabric.devices.length, "device")} and ${plural(fabric.links.length, "link")}`;
    const drawing = h("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `A map of ${size}. The arrow keys select a device.`,
      ref: (/** @type {HTMLCanvasElement} */ element) => {
        if (canvas?.element !== element) canvas = new MapCanvas(element);
        canvas.show(scene);
      },
    });
    const key = legend(colouring).map(({ colour, text }) => h("span.swatch", { class: colour }, text));
    return h(
      "div.atlas",
      {},
      h(
        "div.sheet",
        { key: "sheet", class: isOld(seenOfSource(site, fabric.source.name)) && "old" },
        h("div.frame", {}, drawing),
        h("div.legend", {}, key, h("span.size", {}, size)),
      ),
      panel({ fabric, site, colouring, selection, job, found }),
    );
  });
  return [h("h1.unseen", {}, "Map"), tools, body];
}

/**
 * @param {Api.FabricMap} fabric
 * @param {string | undefined} subnet
 * @returns {import("../map/canvas.js").Scene["onPick"]}
 */
function pick(fabric, subnet) {
  return (device, port, isStep) => {
    const picked = { subnet, device: device === undefined ? null : fabric.devices[device].guid, port };
    if (isStep) amend({ ...NOTHING, q: null, ...picked });
    else location.hash = mapHref(picked);
  };
}

/**
 * A search is one step for the Back button.
 * @param {{ target: HTMLInputElement }} event
 */
function onSearch(event) {
  (route().query.q ? amend : advance)({ ...NOTHING, q: event.target.value });
}

/**
 * It takes the search's place, so Back leads to what was selected before.
 * @param {Api.Found} found
 * @param {Api.Overview} site
 */
function takeBest(found, site) {
  entered = "";
  const best = bestOf(found, site);
  if (!best) return;
  /** @type {HTMLElement | null} */ (document.querySelector(".panel"))?.focus({ preventScroll: true });
  location.replace(best);
}

/**
 * Enter takes the first match, and the down arrow goes to the list of them.
 * @param {KeyboardEvent} event
 */
function onSearchKey(event) {
  const first = document.querySelector(".panel .rows a");
  if (event.key === "Enter") {
    entered = route().query.q ?? "";
    redraw();
  } else if (event.key === "ArrowDown" && first instanceof HTMLElement) {
    event.preventDefault();
    first.focus();
  }
}
