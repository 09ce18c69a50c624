// @ts-check
// Says, above every view, why what it shows may not be true.

import { h } from "../core/dom.js";
import { ago, moment, sourceName, sourceState } from "../core/format.js";
import { live } from "../core/live.js";
import { mark, prose } from "./basics.js";

/** @param {import("../core/cache.js").Loaded<Api.Overview>} overview */
export function notices({ data: site, error }) {
  const connection = connectionNotice(error);
  const ofSources = site?.sources.map((source) => sourceNotice(source, connection !== null));
  return h("div.notices", { role: "status" }, connection, ofSources, site?.subnets.map(blindNotice));
}

/**
 * @param {string} key
 * @param {Api.Severity} tone
 * @param {string} lead
 * @param {import("../core/dom.js").Content} rest
 */
function notice(key, tone, lead, rest) {
  return h("p.notice", { key, class: tone }, mark(tone), h("span", {}, h("b", {}, lead), " ", rest));
}

/** @param {import("../core/cache.js").Refusal | undefined} error */
function connectionNotice(error) {
  if (error?.status === 401) {
    const again = h("button.button", { onclick: () => location.reload() }, "Sign in");
    return notice("connection", "error", "The monitor no longer accepts your password or token.", again);
  }
  if (!live.isLost && !error) return null;
  const age = `It was last heard at ${moment(live.lastHeard / 1000)}. The page keeps trying.`;
  return notice("connection", "error", "No connection to the monitor.", [
    error?.status ? `${error.message} ` : "",
    age,
  ]);
}

/** @param {Api.Subnet} subnet */
function blindNotice({ name, blind }) {
  const lead = `${sourceName(`fabric:${name}`)} is out of sight.`;
  return blind && notice(`blind ${name}`, "warning", lead, "The monitor's own cable was down in the last sweep.");
}

/**
 * @param {Api.Source} source
 * @param {boolean} isPast
 */
function sourceNotice(source, isPast) {
  const { name, state, error, last_success: last, interval_seconds: interval } = source;
  if (state !== "failing" && state !== "stale") return null;
  const age = last === null ? "Never read so far." : `Last read at ${moment(last)}, ${ago(last)}.`;
  const lead = sourceState(source, isPast);
  return notice(name, "warning", lead, [interval !== null && `${age} `, error && h("span.cause", {}, prose(error))]);
}
