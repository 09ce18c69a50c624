// @ts-check
// Beside the map: the selected cable, device or job, what a search finds, or else the links most worth a look.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, cableName, count, percent, plural, portName, shortName, some, words } from "../core/format.js";
import { cableHref, mapHref, numberIn, route, trendsHref } from "../core/route.js";
import { facts, figure, link, mark, searched, section, status, whenLoaded } from "../parts/basics.js";
import { cableFacts, cableJobs, cableState, isSick } from "../parts/cable.js";
import { alertCard } from "../parts/problem.js";
import { jobLinks, jobTime } from "../views/jobs.js";
import { chartsOf } from "../views/port.js";

/** @typedef {import("../core/dom.js").Content} Content */
/**
 * @typedef {object} Subject
 * @property {Api.FabricMap} fabric
 * @property {Api.Overview} site
 * @property {import("./colours.js").Colouring} colouring
 * @property {import("./selection.js").Selection} selection
 * @property {import("../core/cache.js").Loaded<Api.JobDetail>} [job]
 * @property {number[]} [matches]
 */

const MOST_ROWS = 50;
const HOUR = 3600;

/** The selection that the panel was last scrolled to the top for. */
let shownId = "";
/** Following a link in the panel removes that link, so the panel takes the focus. */
let hadFocus = false;

/** @param {Subject} subject */
export function panel(subject) {
  hadFocus = Boolean(document.activeElement?.closest(".panel"));
  /** @param {HTMLElement} element */
  const ref = (element) => {
    if (hadFocus && document.activeElement === document.body) element.focus({ preventScroll: true });
    if (shownId !== subject.selection.id) element.scrollTop = 0;
    shownId = subject.selection.id;
  };
  const selected = subject.fabric.devices[subject.selection.device ?? -1];
  const spoken = h("p.unseen", { "aria-live": "polite" }, selected && `${selected.name}, ${selected.health}`);
  return h("aside.panel", { tabindex: -1, "aria-label": "Details", ref }, spoken, contents(subject));
}

/**
 * @param {Subject} subject
 * @returns {Content}
 */
function contents({ fabric, site, colouring, selection, job, matches }) {
  const { subnet } = fabric;
  const guid = route().query.device;
  const cable = fabric.links[selection.link ?? -1];
  const port = cable ? cable.a_port : numberIn("port");
  const close = h("a.button.icon.close", { href: mapHref({}), "aria-label": "Select nothing" }, "×");
  if (guid && port !== undefined) {
    const loaded = api.port(cable ? fabric.devices[cable.a].guid : guid, port, subnet);
    return [close, whenLoaded(loaded, (detail) => portDetails(detail, site))];
  }
  if (guid) return [close, whenLoaded(api.device(guid, subnet), deviceDetails)];
  if (job) return [close, whenLoaded(job, jobDetails)];
  return matches ? found(fabric, matches, site) : notable(fabric, colouring, site);
}

/**
 * @param {string} kind
 * @param {Content} name
 */
function title(kind, name) {
  return h("header", {}, h("p.note", {}, kind), h("h2", {}, name));
}

/**
 * @param {Api.Alert[]} alerts
 * @param {boolean} isAtItsPlace
 */
function cards(alerts, isAtItsPlace) {
  return (
    alerts.length > 0 &&
    h(
      "div.stack",
      {},
      alerts.slice(0, 5).map((alert) => alertCard(alert, { isAtItsPlace })),
    )
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => { to: string, tone: Api.Health, name: string, remark?: string }} describe
 */
function rows(items, describe, most = MOST_ROWS) {
  const shown = items.slice(0, most).map(describe);
  /** @param {KeyboardEvent & { target: Element }} event */
  const onkeydown = (event) => {
    const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[
      event.key
    ];
    if (!(next instanceof HTMLElement)) return;
    event.preventDefault();
    next.focus();
  };
  const links = shown.map(({ to, tone, name, remark }) =>
    h("a", { key: to, href: to }, mark(tone), h("span", {}, name), h("span.soft", {}, remark)),
  );
  return [
    h("div.rows", { onkeydown }, links),
    items.length > most && h("p.note", {}, `and ${count(items.length - most)} more`),
  ];
}

/** @param {Api.Condition} cable */
function remarkOn(cable) {
  if (cable.state !== "active") return cableState(cable).toLowerCase();
  if (cable.errors) return plural(cable.errors, "error");
  return isSick(cable) ? "faulty" : cable.load === null ? "" : percent(cable.load);
}

/**
 * @param {Api.PortDetail} detail
 * @param {Api.Overview} site
 */
function portDetails(detail, site) {
  const { device, port, subnet, alerts, note } = detail;
  const end = { guid: device.guid, name: device.name, port: port.port };
  const toTrends = h("p.more", {}, h("a.button", { href: trendsHref(end, subnet) }, "Trends and counters"));
  if (!port.link)
    return [title("Port without a cable", portName(end)), facts([["State", figure(port.state ?? UNKNOWN)]]), toTrends];
  const [a, b] = [port.link.a, port.link.b].map((each) => link(mapHref({ device: each.guid }), portName(each)));
  const { errors, traffic } = chartsOf(detail, HOUR);
  return [
    title("Cable", [a, " ↔ ", b]),
    cableFacts(port.link),
    cards(alerts, true),
    site.slurm && section("Jobs that cross it", cableJobs(port.link, note)),
    errors,
    traffic,
    toTrends,
  ];
}

/** @param {Api.DeviceDetail} detail */
function deviceDetails({ device, ports, subnet, alerts }) {
  const cables = ports.flatMap(({ port, link: cable }) => (cable ? { port, cable } : []));
  cables.sort((x, y) => Number(isSick(y.cable)) - Number(isSick(x.cable)));
  const list = rows(
    cables,
    ({ port, cable }) => {
      const far = cable.a.guid === device.guid && cable.a.port === port ? cable.b : cable.a;
      const to = cableHref({ guid: device.guid, port }, subnet);
      return { to, tone: cable.health, name: `${port} → ${portName(far)}`, remark: remarkOn(cable) };
    },
    Infinity,
  );
  return [
    title(device.kind === "host" ? "Adapter" : words(device.kind), device.name),
    facts([
      ["State", device.present ? status(device.health) : status("error", "Gone")],
      ["GUID", h("code", {}, device.guid)],
      ["LID", figure(String(device.lid ?? UNKNOWN))],
    ]),
    cards(alerts, false),
    section("Cables", list),
  ];
}

/** @param {Api.JobDetail} detail */
function jobDetails({ job, links, note }) {
  const list = rows(links, (cable) => ({
    to: cableHref(cable.a, cable.subnet),
    tone: cable.health,
    name: cableName(cable),
    remark: remarkOn(cable),
  }));
  const isRunning = job.state === "running";
  return [
    title(`Job ${job.id}`, job.name),
    facts([
      ["User", job.user],
      ["State", [words(job.state), !isRunning && job.reason && ` (${job.reason})`]],
      ["Time", jobTime(job)],
      job.nodes.length > 0 && ["Nodes", some(job.nodes, 6)],
      isRunning && ["Links", jobLinks(job)],
      isRunning && ["Errors, last hour", figure(count(job.link_errors), Boolean(job.link_errors))],
    ]),
    links.length > 0 && section("Links that it crosses", list, h("p.note", {}, note)),
  ];
}

/**
 * @param {Api.FabricMap} fabric
 * @param {number[]} matches
 * @param {Api.Overview} site
 */
function found({ devices }, matches, site) {
  const running = (site.slurm && api.jobs().data?.jobs.filter((job) => job.state === "running")) || [];
  const jobs = searched(running, ({ id, name, user }) => [id, name, user]);
  const describe = (/** @type {number} */ at) => {
    const { guid, health, name, kind } = devices[at];
    return { to: mapHref({ device: guid }), tone: health, name: shortName(name), remark: kind };
  };
  const describeJob = (/** @type {Api.Job} */ job) => ({
    to: mapHref({ job: job.id }),
    tone: /** @type {Api.Health} */ (job.sick_link_count === null ? "unknown" : job.sick_link_count ? "error" : "ok"),
    name: `${job.id} ${job.name}`,
    remark: job.user,
  });
  return [
    jobs.length > 0 && section(plural(jobs.length, "job"), rows(jobs, describeJob, 10)),
    matches.length > 0 && section(plural(matches.length, "device"), rows(matches, describe)),
    jobs.length + matches.length === 0 && h("p", {}, "Nothing fits."),
  ];
}

/**
 * @param {Api.FabricMap} fabric
 * @param {import("./colours.js").Colouring} colouring
 * @param {Api.Overview} site
 */
function notable({ devices, links, subnet, source }, colouring, site) {
  /** @type {Record<typeof colouring, [string, (cable: Api.MapLink) => number | null, string]>} */
  const orders = {
    health: [
      "Links with faults",
      ({ health }) => ({ error: 2, warning: 1, unknown: null, ok: 0 })[health],
      "has a fault",
    ],
    errors: ["Most errors in the last hour", ({ errors }) => errors, "has had an error"],
    load: ["Busiest links", ({ load }) => load, "carries traffic"],
  };
  const [heading, weight, predicate] = orders[colouring];
  const chosen = links.filter(weight).sort((a, b) => Number(weight(b)) - Number(weight(a)));
  const unknown = links.filter((cable) => weight(cable) === null).length;
  const list = rows(chosen, (cable) => {
    const [a, b] = [
      { ...devices[cable.a], port: cable.a_port },
      { ...devices[cable.b], port: cable.b_port },
    ];
    const remark = colouring === "load" ? percent(cable.load) : remarkOn(cable);
    return { to: cableHref(a, subnet), tone: cable.health, name: `${portName(a)} ↔ ${portName(b)}`, remark };
  });
  const isSaved = site.subnets.some(({ name, live }) => name === subnet && !live);
  const isKnown = unknown < links.length && source.state === "ok";
  return [
    section(heading, chosen.length > 0 ? list : isKnown && h("p", {}, `No link ${predicate}.`)),
    unknown > 0 &&
      h("p.note", {}, `For ${plural(unknown, "link")} this is unknown.`, isSaved && " The topology is from a file."),
    h("p.note.more", {}, "Select a cable or a device for its details. Scroll to zoom, and drag to move."),
  ];
}
