// @ts-check
// What a search on the map finds.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { plural, portName, shortName } from "../core/format.js";
import { href, mapHref } from "../core/route.js";
import { isOld } from "../core/seen.js";
import { section } from "../parts/basics.js";
import { jobHealth } from "../views/jobs.js";
import { rows } from "./rows.js";

const MOST_JOBS = 10;

/**
 * @param {Api.FoundDevice} device
 * @param {Api.Overview} site
 * @returns {import("./rows.js").Row}
 */
function deviceRow({ subnet, guid, name, port, lid, health }, site) {
  const isOneOfSeveral = site.subnets.length > 1;
  return {
    to: mapHref({ subnet: isOneOfSeveral ? subnet : null, device: guid, port }),
    tone: health,
    name: port === null ? shortName(name) : portName({ guid, name, port }),
    remark: [isOneOfSeveral && subnet, lid !== null && `LID ${lid}`].filter(Boolean).join(", "),
  };
}

/**
 * @param {Api.FoundJob} found
 * @returns {import("./rows.js").Row}
 */
function jobRow({ job }) {
  const remark = job.state === "running" ? job.user : `${job.user}, ${job.state}`;
  return { to: mapHref({ job: job.id }), tone: jobHealth(job), name: `${job.id} ${job.name}`, remark };
}

/**
 * A job goes before the devices only if the text is its id, and names no device.
 * @param {Api.Found} found
 */
function isAboutAJob({ devices, jobs }) {
  return devices.length === 0 || (Boolean(jobs[0]?.exact) && !devices[0].exact);
}

/**
 * The address of the best match.
 * @param {Api.Found} found
 * @param {Api.Overview} site
 */
export function bestOf(found, site) {
  return isAboutAJob(found) ? found.jobs.map(jobRow)[0]?.to : deviceRow(found.devices[0], site).to;
}

/**
 * Why a search may have missed a job, as a further sentence.
 * @param {Api.Overview} site
 */
export function whyNoJob({ slurm, sources }) {
  if (!slurm && api.access().data?.is_partial) return " Sign in to find jobs too.";
  const isUnread = slurm ? isOld(slurm.seen) : sources.some(({ name }) => name === "slurm");
  return isUnread ? " Whether a job fits is unknown, until Slurm answers." : "";
}

/**
 * @param {Api.Found} found
 * @param {Api.Overview} site
 */
export function foundLists(found, site) {
  const { q, devices, jobs, jobs_total: total } = found;
  if (devices.length + jobs.length === 0) return h("p", {}, `Nothing fits.${whyNoJob(site)}`);
  const ofDevices = rows(devices, (device) => deviceRow(device, site), { toAll: href("links", { q }) });
  const ofJobs = rows(jobs, jobRow, { most: MOST_JOBS, total, toAll: href("jobs", { q }) });
  const lists = [
    devices.length > 0 && section(plural(devices.length, "device"), ofDevices),
    jobs.length > 0 && section(plural(total, "job"), ofJobs),
  ];
  return isAboutAJob(found) ? lists.reverse() : lists;
}
