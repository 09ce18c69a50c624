// @ts-check
// The monitor's routes, each with the parts of an update that make it old.

import { cached, request } from "./cache.js";
import { live } from "./live.js";
import { withQuery } from "./route.js";

/**
 * @template T
 * @typedef {import("./cache.js").Loaded<T>} Loaded
 */
/** @typedef {import("./route.js").Query} Query */

/** @type {Api.Part[]} */
const CABLES = ["fabric", "slurm", "alerts"];

/** The monitor's clock less this browser's, in seconds. */
let clockOffset = 0;
/** Data turns unknown when its source goes stale, though nothing else has changed. */
let sourceStates = "";

/** By the monitor's clock. */
export function now() {
  return Date.now() / 1000 + clockOffset;
}

/** @param {Api.Part[]} parts */
export function versionOf(parts) {
  return [live.connections, sourceStates, ...parts.map((part) => live.update?.[part])].join(" ");
}

/**
 * @template T
 * @param {string} path
 * @param {Query} query
 * @param {Api.Part[]} parts
 * @returns {Loaded<T>}
 */
function get(path, query, parts) {
  return cached(withQuery(`api/v1/${path}`, query), versionOf(parts), (response) => response.json());
}

/**
 * @param {"POST" | "DELETE"} method
 * @param {string} path
 * @param {object} [body]
 */
function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return request(`api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
}

/** @returns {Loaded<Api.Overview>} */
export function overview() {
  return cached("api/v1/overview", String(live.beats), async (response) => {
    /** @type {Api.Overview} */
    const answer = await response.json();
    clockOffset = answer.time - Date.now() / 1000;
    sourceStates = answer.sources.map((source) => source.state).join();
    return answer;
  });
}

/** @type {() => Loaded<Api.Access>} */
export const access = () => get("access", {}, ["slurm"]);

/**
 * @param {string} token
 * @returns {Promise<boolean>}
 */
export async function isToken(token) {
  const response = await request("api/v1/access", { headers: { Authorization: `Bearer ${token}` } });
  return (await response.json()).signed_in;
}

/** @type {(seconds: number) => Loaded<{ trends: Api.Trend[] }>} */
export const trends = (seconds) => get("trends", { seconds }, ["fabric", "slurm", "gpus"]);

/** @type {(subnet?: string) => Loaded<Api.FabricMap>} */
export const map = (subnet) => get("map", { subnet }, CABLES);

/** @type {(query: Query) => Loaded<{ total: number, note: string, links: Api.Link[] }>} */
export const links = (query) => get("links", query, CABLES);

/** @type {(q: string) => Loaded<Api.Found>} */
export const search = (q) => get("search", { q }, CABLES);

/** @type {(guid: string, subnet?: string) => Loaded<Api.DeviceDetail>} */
export const device = (guid, subnet) => get(`devices/${encodeURIComponent(guid)}`, { subnet }, CABLES);

/** @type {(guid: string, port: number) => string} */
const portPath = (guid, port) => `ports/${encodeURIComponent(guid)}/${port}`;

/** @type {(guid: string, port: number, subnet?: string) => Loaded<Api.PortDetail>} */
export const port = (guid, port, subnet) => get(portPath(guid, port), { subnet }, CABLES);

/** @type {(end: Api.PortRef, subnet: string, seconds: number) => Loaded<Api.History>} */
export const history = (end, subnet, seconds) =>
  get(`${portPath(end.guid, end.port)}/history`, { subnet, seconds }, ["fabric"]);

/** @type {() => Loaded<{ nodes: Api.Node[] }>} */
export const nodes = () => get("nodes", {}, ["slurm", "health", "gpus", "alerts"]);

/** @type {() => Loaded<{ note: string, jobs: Api.Job[] }>} */
export const jobs = () => get("jobs", {}, CABLES);

/** @type {(id: string) => Loaded<Api.JobDetail>} */
export const job = (id) => get(`jobs/${encodeURIComponent(id)}`, {}, CABLES);

/** @type {() => Loaded<Api.Findings>} */
export const findings = () => get("findings", {}, ["fabric", "health"]);

/** @type {(query: Query) => Loaded<{ alerts: Api.Alert[] }>} */
export const alerts = (query) => get("alerts", query, ["alerts"]);

/** @type {() => Loaded<{ silences: Api.Silence[] }>} */
export const silences = () => get("silences", {}, ["alerts"]);

/** @type {(query: Query) => Loaded<{ events: Api.Event[] }>} */
export const events = (query) => get("events", query, ["events"]);

/** @param {Api.Matcher & { seconds: number, comment: string }} wanted */
export const silence = (wanted) => send("POST", "silences", wanted);

/** @param {number} id A silence's. */
export const unsilence = (id) => send("DELETE", `silences/${id}`);

/** @param {number} id An alert's. */
export const unsilenceAlert = (id) => send("POST", `alerts/${id}/unsilence`);

/** @returns {Promise<[Api.Silence[], Api.Alert[]]>} As they are now. */
export async function silencesAndAlerts() {
  const read = async (/** @type {string} */ list) => (await (await request(`api/v1/${list}`)).json())[list];
  return Promise.all([read("silences"), read("alerts")]);
}

/** @param {number} id An alert's. */
export const accept = (id) => send("POST", `alerts/${id}/accept`);
