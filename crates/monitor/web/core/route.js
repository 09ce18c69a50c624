// @ts-check
// All that a view shows is in the address, after the `#`, so any view can be linked to.

import { redraw } from "./redraw.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {{ view: string, path: string[], query: Record<string, string | undefined> }} Route */

/** @returns {Route} */
export function route() {
  const [, path = "", search = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const [view, ...rest] = path.split("/");
  return { view: view || "overview", path: rest, query: Object.fromEntries(new URLSearchParams(search)) };
}

/**
 * Empty values are left out.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return search ? `${path}?${search}` : path;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function href(path, query = {}) {
  return withQuery(`#/${path}`, query);
}

/**
 * The present view, with these changes.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  const { view, path, query } = route();
  return href([view, ...path].join("/"), { ...query, ...changes });
}

/**
 * Changes the present view without a step for the Back button.
 * @param {Query} changes
 */
export function amend(changes) {
  history.replaceState(null, "", hrefWith(changes));
  redraw();
}

/**
 * Changes the present view, and leaves what it showed to the Back button.
 * @param {Query} changes
 */
export function advance(changes) {
  history.pushState(null, "", hrefWith(changes));
  redraw();
}

/**
 * A whole number of the address.
 * @param {string} name
 * @returns {number | undefined}
 */
export function numberIn(name) {
  const text = route().query[name] ?? "";
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}

/**
 * Within the map, its colouring stays.
 * @param {Query} selection
 */
export function mapHref(selection) {
  const { view, query } = route();
  return href("map", view === "map" ? { subnet: query.subnet, colour: query.colour, ...selection } : selection);
}

/**
 * @param {{ guid: string, port: number }} end
 * @param {string | null} [subnet]
 */
export function cableHref(end, subnet) {
  return mapHref({ subnet, device: end.guid, port: end.port });
}

/**
 * @param {{ guid: string, port: number }} end
 * @param {string | null} [subnet]
 */
export function trendsHref(end, subnet) {
  return href(`ports/${end.guid}/${end.port}`, { subnet });
}
