// @ts-check
// The one place that reads the monitor's word on whether, when and how fully something was seen.

import { now } from "./api.js";
import { UNKNOWN, ago, count, moment, plural } from "./format.js";
import { live } from "./live.js";

/**
 * The monitor itself knows no better.
 * @param {Api.Seen} seen
 */
export function isOld(seen) {
  return seen.when !== "now";
}

/**
 * Without a connection, nothing is.
 * @param {Api.Seen} seen
 */
export function isCurrent(seen) {
  return !isOld(seen) && !live.isLost;
}

/** @param {Api.Seen} seen */
export function timeOf(seen) {
  return seen.when === "never" ? null : seen.at;
}

/**
 * The time up to which it is known to have gone on.
 * @param {Api.Seen} seen
 */
export function clockOf(seen) {
  return isCurrent(seen) ? now() : timeOf(seen);
}

/** @param {Api.Seen} seen */
export function lastSeen(seen) {
  const time = timeOf(seen);
  return time === null ? UNKNOWN : `${moment(time)}, ${ago(time)}`;
}

/**
 * @param {Api.Overview | undefined} site
 * @param {string} name
 * @returns {Api.Seen}
 */
export function seenOfSource(site, name) {
  const { state, last_success: at = null } = site?.sources.find((source) => source.name === name) ?? {};
  return at === null ? { when: "never" } : { when: state === "ok" ? "now" : "earlier", at };
}

/** @param {Api.Count} counted */
export function least(counted) {
  return "exactly" in counted ? counted.exactly : counted.at_least;
}

/** @param {Api.Count} counted */
export function isExact(counted) {
  return "exactly" in counted;
}

/**
 * For sorting and colouring. It is null if nothing is known.
 * @param {Api.Count} counted
 */
export function weightOf(counted) {
  return least(counted) > 0 || isExact(counted) ? least(counted) : null;
}

/**
 * @param {Api.Count} counted
 * @param {string} [noun]
 */
export function tally(counted, noun) {
  const found = weightOf(counted);
  if (found === null) return UNKNOWN;
  return `${isExact(counted) ? "" : "at least "}${noun ? plural(found, noun) : count(found)}`;
}
