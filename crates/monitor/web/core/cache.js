// @ts-check
// A view asks for its data each time that it is drawn. It gets what is here, and is drawn again when newer data comes.

import { credential, setToken } from "./credential.js";
import { address, live } from "./live.js";
import { redraw } from "./redraw.js";

/**
 * Neither is set while the first answer is awaited.
 * @template T
 * @typedef {{ data?: T, error?: Refusal }} Loaded
 */
/** @typedef {{ path?: string, wanted?: string, failedAt?: number, isBusy?: boolean, isUsed?: boolean }} Progress */
/** @typedef {Loaded<unknown> & Progress} Entry */

const PATIENCE_MS = 60_000;

/**
 * By path without its query, so that a list stays in view while another filter loads.
 * @type {Map<string, Entry>}
 */
const entries = new Map();

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options = {}) {
  const giveUp = new AbortController();
  setTimeout(() => giveUp.abort(), PATIENCE_MS);
  const headers = { ...credential(), ...options.headers };
  const response = await fetch(address(path), { ...options, headers, signal: giveUp.signal }).catch(() => {
    throw new Refusal(0, "The monitor does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) setToken(null);
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.error ?? `The monitor answered with status ${response.status}.`);
}

/**
 * @template T
 * @param {string} path
 * @param {string} version It is fetched anew when this changes.
 * @param {(response: Response) => Promise<T>} read
 * @returns {Loaded<T>}
 */
export function cached(path, version, read) {
  const [slot] = path.split("?");
  const entry = entries.get(slot) ?? {};
  entries.set(slot, entry);
  entry.isUsed = true;
  const wanted = `${version} ${path}`;
  const deservesRetry = entry.error && entry.error.status !== 404 && entry.failedAt !== live.beats;
  if (!entry.isBusy && (entry.wanted !== wanted || deservesRetry)) {
    entry.wanted = wanted;
    load(entry, path, read);
  }
  return /** @type {Loaded<T>} */ (entry);
}

/**
 * @param {Entry} entry
 * @param {string} path
 * @param {(response: Response) => Promise<unknown>} read
 */
async function load(entry, path, read) {
  entry.isBusy = true;
  try {
    entry.data = await read(await request(path));
    entry.path = path;
    entry.error = undefined;
  } catch (error) {
    entry.error = error instanceof Refusal ? error : new Refusal(0, "The monitor's answer was cut off.");
    entry.failedAt = live.beats;
    // The list of another filter must not pass for this one's.
    if ([400, 404].includes(entry.error.status) || entry.path !== path) entry.data = undefined;
  }
  entry.isBusy = false;
  redraw();
}

/** Drops what nothing has asked for since the last call. */
export function forgetUnused() {
  for (const [slot, entry] of entries) {
    if (!entry.isUsed) entries.delete(slot);
    entry.isUsed = false;
  }
}
