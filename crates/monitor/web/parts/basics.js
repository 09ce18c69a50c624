// @ts-check
// The small pieces that every view is made of.

import { h } from "../core/dom.js";
import { UNKNOWN, percent, sentence, words } from "../core/format.js";
import { amend, hrefWith, route } from "../core/route.js";
import { fitting } from "../core/search.js";
import { isOld, lastSeen, least, tally } from "../core/seen.js";

/** @typedef {import("../core/dom.js").Content} Content */

/**
 * @param {string} href
 * @param {...Content} content
 */
export function link(href, ...content) {
  return h("a", { href }, content);
}

/**
 * Each tone has a shape as well as a colour.
 * @param {Api.Health | Api.Severity} tone
 */
export function mark(tone) {
  return h("span.mark", { class: tone, role: "img", "aria-label": tone });
}

/**
 * @param {Api.Health | Api.Severity} tone
 * @param {string} [text]
 */
export function status(tone, text = tone === "ok" ? "OK" : words(tone)) {
  return h("span.status", {}, h("span.mark", { class: tone }), text);
}

/**
 * A formatted figure, set apart if it is unknown.
 * @param {string} text
 * @param {boolean} [isBad]
 */
export function figure(text, isBad = false) {
  return h("span", { class: text === UNKNOWN ? "not-known" : isBad && "bad" }, text);
}

/**
 * A count of faults.
 * @param {Api.Count} counted
 */
export function faults(counted) {
  return figure(tally(counted), least(counted) > 0);
}

/**
 * What may have changed since it was seen is grey, and says its age.
 * @param {Api.Seen} seen
 * @param {...Content} content
 */
export function dated(seen, ...content) {
  return [ageNote(seen), h("div.dated", { class: isOld(seen) && "old" }, content)];
}

/** @param {Api.Seen} seen */
export function ageNote(seen, lead = "Last seen") {
  const text = seen.when === "never" ? "Not seen so far." : `${lead} at ${lastSeen(seen)}.`;
  return isOld(seen) && h("p.age", {}, status("unknown", text));
}

/**
 * @param {number | null} share
 * @param {string} [text]
 */
export function meter(share, text = percent(share)) {
  if (share === null) return figure(UNKNOWN);
  const bar = h("span.bar", {}, h("span", { style: { width: `${Math.min(share, 1) * 100}%` } }));
  return h("span.meter", {}, bar, text);
}

/**
 * @param {number | null} part
 * @param {number | null} whole
 * @param {(value: number) => string} write
 */
export function portion(part, whole, write) {
  if (whole === 0) return "";
  return part === null || whole === null ? figure(UNKNOWN) : meter(part / whole, `${write(part)} of ${write(whole)}`);
}

/**
 * The monitor's own advice, in which commands stand between backticks.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));
}

/**
 * A message that may quote anybody, as it is. Only in those of a subnet does an arrow stand for a cable.
 * @param {string} text
 * @param {string | null} subnet
 */
export function quoted(text, subnet) {
  return subnet === null ? text : text.replaceAll(" <-> ", " ↔ ");
}

/** @param {...Content} content */
export function empty(...content) {
  return h(
    "div.empty",
    {},
    content.map((line) => h("p", {}, line)),
  );
}

/**
 * @param {string} title
 * @param {...Content} tools
 */
export function heading(title, ...tools) {
  return h("div.heading", {}, h("h1", {}, title), h("div.tools", {}, tools));
}

/**
 * @param {string} title
 * @param {...Content} content
 */
export function section(title, ...content) {
  return h("section", { key: title }, h("h2", {}, title), content);
}

/** @param {([string, Content] | false)[]} pairs */
export function facts(pairs) {
  const rows = pairs.map((pair) => pair && h("div", { key: pair[0] }, h("dt", {}, pair[0]), h("dd", {}, pair[1])));
  return h("dl.facts", {}, rows);
}

/**
 * @template T
 * @param {import("../core/cache.js").Loaded<T>} loaded
 * @param {(data: T) => Content} draw
 * @returns {Content}
 */
export function whenLoaded({ data, error }, draw) {
  if (data === undefined) return error ? empty(prose(sentence(error.message))) : h("p.loading", {}, "Loading…");
  const isRefused = error && error.status !== 0;
  return [isRefused && h("p.bad.unrenewed", {}, "This could not be renewed: ", error.message), draw(data)];
}

/**
 * A choice that is kept in the address. The first is the default.
 * @param {string} label
 * @param {string} parameter
 * @param {[value: string, text: string][]} options
 * @param {import("../core/route.js").Query} [others] What else changes with it.
 */
export function choice(label, parameter, options, others = {}) {
  const chosen = chosenOf(parameter, options);
  const links = options.map(([value, text], at) => {
    const href = hrefWith({ ...others, [parameter]: at === 0 ? null : value, page: null });
    return h("a", { key: value, href, "aria-current": value === chosen && "true" }, text);
  });
  return h("div.choice", { key: parameter, role: "group", "aria-label": label }, links);
}

/**
 * @template {string} T
 * @param {string} parameter
 * @param {[T, string][]} options
 * @returns {T}
 */
export function chosenOf(parameter, options) {
  const wanted = route().query[parameter];
  return (options.find(([value]) => value === wanted) ?? options[0])[0];
}

/**
 * A filter that a link has set. It shows, and a click takes it away.
 * @param {string} parameter
 * @param {string} label
 */
export function filterChip(parameter, label) {
  const value = route().query[parameter];
  const props = { key: parameter, href: hrefWith({ [parameter]: null, page: null }), title: "Show all" };
  return value && h("a.button", props, `${label} ${value} ×`);
}

/**
 * Whether the address's `node` is this one, or there is none.
 * @param {string[]} names
 */
export function hasChosenNode(names) {
  const wanted = route().query.node?.toLowerCase();
  return !wanted || names.some((name) => name.toLowerCase() === wanted);
}

/**
 * Its text is the address's `q`.
 * @param {string} label
 * @param {import("../core/dom.js").Props} [props]
 */
export function searchBox(label, props = {}) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = (event) => amend({ q: event.target.value, page: null });
  const value = route().query.q ?? "";
  const plain = { autocomplete: "off", spellcheck: "false", maxlength: 200 };
  return h("input", { type: "search", placeholder: label, "aria-label": label, ...plain, value, oninput, ...props });
}

/**
 * Those items that fit the address's `q`.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown[]} texts
 * @param {boolean} [hasAllNodes]
 */
export function searched(items, texts, hasAllNodes) {
  return fitting(items, texts, route().query.q ?? "", hasAllNodes);
}
