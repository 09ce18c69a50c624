// @ts-check
// Figures as people read them. What is not known is never a number.

import { now } from "./api.js";

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "unknown";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

/**
 * @param {(value: number) => string} write
 * @returns {(value: Figure) => string}
 */
function ifKnown(write) {
  return (value) => (value === null || value === undefined ? UNKNOWN : write(value));
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  const power = Math.min(Math.max(Math.floor(Math.log(value) / Math.log(step)), 0), units.length - 1);
  return `${SHORT.format(value / step ** power)} ${units[power]}`;
}

export const count = ifKnown(WHOLE.format);
export const compact = ifKnown(COMPACT.format);
export const size = ifKnown((bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]));
export const speed = ifKnown((bytes) => scaled(bytes, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]));
export const percent = ifKnown((share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`));

export const duration = ifKnown((seconds) => {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  /** @type {(large: string, small: number, unit: string) => string} */
  const both = (large, small, unit) => (small ? `${large} ${small} ${unit}` : large);
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (minutes < 1) return `${Math.max(Math.floor(seconds), 0)} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours < 24) return both(`${hours} h`, minutes % 60, "min");
  return both(`${Math.floor(hours / 24)} d`, hours % 24, "h");
});

const since = ifKnown((time) => duration(Math.floor(now() - time)));
export const ago = ifKnown((time) => (now() - time < 5 ? "just now" : `${since(time)} ago`));

/** In this browser's zone, with the day unless it is today. */
export const moment = ifKnown((time) => {
  const date = new Date(time * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return `${isToday ? "" : `${day} `}${date.toLocaleTimeString("en-GB")}`;
});

/**
 * @param {Figure} value
 * @param {string} unit
 */
export function withUnit(value, unit) {
  return ifKnown((known) => `${WHOLE.format(known)} ${unit}`)(value);
}

/**
 * @param {number} amount
 * @param {string} one
 * @param {string} [many]
 */
export function plural(amount, one, many = `${one}s`) {
  return withUnit(amount, amount === 1 ? one : many);
}

/**
 * `link-down` as `Link down`.
 * @param {string} name
 */
export function words(name) {
  const text = name.replace(/[-_]/g, " ").replace(/^sm /, "subnet manager ");
  return sentence(text);
}

/**
 * For the monitor's own messages that start with a word, not with a name.
 * @param {string} text
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string[]} names
 * @param {number} [most]
 */
export function some(names, most = 4) {
  const rest = names.length - most;
  return rest > 0 ? `${names.slice(0, most).join(", ")} and ${count(rest)} more` : names.join(", ");
}

/**
 * A managed switch calls itself `MF0;leaf1:MQM8700/U1`.
 * @param {string} name
 */
export function shortName(name) {
  return /^MF\d+;([^:]+):/.exec(name)?.[1] ?? name;
}

/** @param {Api.PortRef} end */
export function portName(end) {
  return `${shortName(end.name)} port ${end.port}`;
}

/** @param {Api.Link} link */
export function cableName(link) {
  return `${portName(link.a)} ↔ ${portName(link.b)}`;
}

/** @param {Api.Link} link */
export function rate(link) {
  return link.width && link.speed ? `${link.width} ${link.speed}` : link.state === "down" ? "none" : UNKNOWN;
}

/** @param {string} name */
export function sourceName(name) {
  if (name.startsWith("fabric:")) return `Fabric ${name.slice("fabric:".length)}`;
  return { gpus: "GPUs", health: "Node health" }[name] ?? words(name);
}

/**
 * @param {Api.Source} source
 * @param {boolean} [isPast]
 */
export function sourceState({ name, state }, isPast = false) {
  const verbs = name === "gpus" ? ["are", "were"] : ["is", "was"];
  return `${sourceName(name)} ${verbs[Number(isPast)]} ${state}.`;
}

/** @param {Api.Address} end */
export function addressOf({ guid, port_guid: own, lid }) {
  return `LID ${lid ?? UNKNOWN}, GUID ${guid}${own !== null && own !== guid ? `, port GUID ${own}` : ""}`;
}
