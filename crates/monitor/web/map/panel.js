// @ts-check
// Beside the map: the selected cable, device or job, what a search finds, or else the links most worth a look.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { UNKNOWN, cableName, portName, some, words } from "../core/format.js";
import { cableHref, href, mapHref, numberIn, route, trendsHref } from "../core/route.js";
import { isOld, lastSeen } from "../core/seen.js";
import { dated, facts, faults, figure, link, section, status, whenLoaded } from "../parts/basics.js";
import { cableEnds, cableFacts, cableJobs, isDead, isSick, presenceName } from "../parts/cable.js";
import { alertCard } from "../parts/problem.js";
import { jobLinks, jobTime } from "../views/jobs.js";
import { chartsOf } from "../views/port.js";
import { foundLists } from "./found.js";
import { notable } from "./notable.js";
import { remarkOn, rows } from "./rows.js";

/** @typedef {import("../core/dom.js").Content} Content */
/**
 * @typedef {object} Subject
 * @property {Api.FabricMap} fabric
 * @property {Api.Overview} site
 * @property {import("./colours.js").Colouring} colouring
 * @property {import("./selection.js").Selection} selection
 * @property {import("../core/cache.js").Loaded<Api.JobDetail>} [job]
 * @property {import("../core/cache.js").Loaded<Api.Found>} [found]
 */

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
  const { device, job, q } = route().query;
  const kind = device || job ? "of-selection" : q && "of-search";
  const props = { key: "panel", class: kind, tabindex: -1, "aria-label": "Details", ref };
  return h("aside.panel", props, spoken, contents(subject));
}

/**
 * @param {Subject} subject
 * @returns {Content}
 */
function contents({ fabric, site, colouring, selection, job, found }) {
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
  return found ? whenLoaded(found, (data) => foundLists(data, site)) : notable(fabric, colouring, site);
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
    cableEnds(port.link),
    cards(alerts, true),
    site.slurm && section("Jobs that cross it", cableJobs(port.link, note)),
    errors,
    traffic,
    toTrends,
  ];
}

/** @param {Api.Device} device */
function deviceState(device) {
  if (device.presence === "present") return status(device.health);
  return status(isDead(device) ? "error" : "unknown", presenceName(device));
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
    { most: Infinity },
  );
  return [
    title(device.kind === "host" ? "Adapter" : words(device.kind), device.name),
    facts([
      ["State", deviceState(device)],
      isOld(device.seen) && ["Last seen", figure(lastSeen(device.seen))],
      ["GUID", h("code", {}, device.guid)],
      ["LID", figure(String(device.lid ?? UNKNOWN))],
    ]),
    cards(alerts, false),
    section("Cables", list),
  ];
}

/** @param {Api.JobDetail} detail */
function jobDetails({ job, alerts, links, note }) {
  /** @type {(cable: Api.Link) => import("./rows.js").Row} */
  const describe = (cable) => ({
    to: cableHref(cable.a, cable.subnet),
    tone: cable.health,
    name: cableName(cable),
    remark: remarkOn(cable),
  });
  const toAll = href("links", { job: job.id });
  const isRunning = job.state === "running";
  const about = facts([
    ["User", job.user],
    ["State", [words(job.state), !isRunning && job.reason && ` (${job.reason})`]],
    ["Time", jobTime(job)],
    job.nodes.length > 0 && ["Nodes", some(job.nodes, 6)],
    isRunning && ["Links", links.length > 0 ? link(toAll, jobLinks(job)) : jobLinks(job)],
    isRunning && ["Errors, last hour", job.crossing ? faults(job.crossing.errors) : figure(UNKNOWN)],
  ]);
  return [
    title(`Job ${job.id}`, job.name),
    dated(job.seen, about),
    links.length > 0 && section("Links that it crosses", rows(links, describe, { toAll }), h("p.note", {}, note)),
    cards(alerts, false),
  ];
}
