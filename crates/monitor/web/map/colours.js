// @ts-check
// What the map's colours mean. Each is named after a variable of style/theme.css.

import { weightOf } from "../core/seen.js";

/** @typedef {"health" | "errors" | "load"} Colouring */
/** @typedef {{ colour: string, text: string, fits: (link: Api.Condition) => boolean, standsOut?: boolean }} Shade */

/** @type {[Colouring, string][]} */
export const COLOURINGS = [
  ["health", "Health"],
  ["errors", "Errors"],
  ["load", "Load"],
];

/** @type {Shade} */
const DOWN = { colour: "down", text: "down", fits: ({ state }) => state === "down", standsOut: true };
/** @type {Shade} */
const UNKNOWN = { colour: "unknown", text: "unknown", fits: () => true };

/** @type {(figure: "errors" | "load", least: number) => Shade["fits"]} */
const from = (figure, least) => (link) =>
  ((figure === "load" ? link.load : weightOf(link.error_count)) ?? -1) >= least;

/**
 * The most pressing first.
 * @type {Record<Colouring, Shade[]>}
 */
const SHADES = {
  health: [
    DOWN,
    { colour: "error", text: "error", fits: ({ health }) => health === "error", standsOut: true },
    { colour: "warning", text: "warning", fits: ({ health }) => health === "warning", standsOut: true },
    { colour: "calm", text: "sound", fits: ({ health }) => health === "ok" },
    UNKNOWN,
  ],
  errors: [
    DOWN,
    { colour: "error", text: "100 or more", fits: from("errors", 100), standsOut: true },
    { colour: "warning", text: "1 to 99", fits: from("errors", 1), standsOut: true },
    { colour: "calm", text: "none in the last hour", fits: from("errors", 0) },
    UNKNOWN,
  ],
  load: [
    DOWN,
    { colour: "load-4", text: "from 80%", fits: from("load", 0.8) },
    { colour: "load-3", text: "from 50%", fits: from("load", 0.5) },
    { colour: "load-2", text: "from 20%", fits: from("load", 0.2) },
    { colour: "load-1", text: "from 1%", fits: from("load", 0.01) },
    { colour: "calm", text: "idle", fits: from("load", 0) },
    UNKNOWN,
  ],
};

/** @param {Colouring} colouring */
export function shadesOf(colouring) {
  return SHADES[colouring];
}

/**
 * From calm to pressing, and then the unknown.
 * @param {Colouring} colouring
 */
export function legend(colouring) {
  return [...SHADES[colouring].slice(0, -1).reverse(), UNKNOWN];
}

/**
 * Each link's position in `shadesOf`.
 * @param {Api.FabricMap} fabric
 * @param {Colouring} colouring
 */
export function rankLinks(fabric, colouring) {
  return fabric.links.map((link) => SHADES[colouring].findIndex((shade) => shade.fits(link)));
}
