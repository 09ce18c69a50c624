// @ts-check
// The page of `jobs report`, which the monitor writes. Only known elements and attributes are taken from it.

import { versionOf } from "../core/api.js";
import { cached } from "../core/cache.js";
import { h } from "../core/dom.js";
import { seenOfSource } from "../core/seen.js";
import { dated, whenLoaded } from "../parts/basics.js";

const ELEMENTS = new Set(
  "article h1 h2 p ul li dl dt dd div table tbody tr th td figure figcaption svg text line rect circle title".split(
    " ",
  ),
);
const ATTRIBUTES = new Set("class role aria-label viewBox x y x1 y1 x2 y2 cx cy r width height text-anchor".split(" "));

/** The one place where markup is parsed: into a document that runs nothing and is never shown. */
const inert = Reflect.get(window, "trustedTypes")?.createPolicy("report", { createHTML: String });

/**
 * @param {Node} node
 * @returns {import("../core/dom.js").Content}
 */
function describe(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element) || !ELEMENTS.has(node.localName)) return null;
  const kept = [...node.attributes].filter(({ name }) => ATTRIBUTES.has(name));
  const props = Object.fromEntries(kept.map(({ name, value }) => [name, value]));
  return h(node.localName, props, [...node.childNodes].map(describe));
}

/** @param {Response} response */
async function read(response) {
  const markup = await response.text();
  const { body } = new DOMParser().parseFromString(inert?.createHTML(markup) ?? markup, "text/html");
  return [...body.childNodes].map(describe);
}

/** @type {import("./all.js").Draw} */
export function report(_, site) {
  const loaded = cached("web/report", versionOf(["job_report"]), read);
  return whenLoaded(loaded, (content) => dated(seenOfSource(site, "job-report"), content));
}
