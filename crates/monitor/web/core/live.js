// @ts-check
// The stream on which the monitor says what has changed.

import { redraw } from "./redraw.js";

/** The monitor speaks every ten seconds. */
const SILENCE_MS = 25_000;
const RETRY_MS = 2_000;

export const live = {
  /** @type {Api.Update | null} */
  update: null,
  /** Rises with each message and each failure. */
  beats: 0,
  /** Rises with each connection, since a restarted monitor counts its updates anew. */
  connections: 0,
  isLost: false,
  /** In milliseconds, by this browser's clock. */
  lastHeard: Date.now(),
};

/** @type {EventSource | undefined} */
let stream;
let timer = 0;

/**
 * Relative to the page, and without the password that its address may hold.
 * @param {string} path
 */
export function address(path) {
  return new URL(path, location.origin + location.pathname).href;
}

export function listen() {
  // A browser opens only six connections to a server, so a hidden tab gives up its own.
  document.addEventListener("visibilitychange", () => (document.hidden ? hangUp() : connect()));
  connect();
}

function hangUp() {
  clearTimeout(timer);
  stream?.close();
}

function connect() {
  hangUp();
  let isNew = true;
  timer = setTimeout(lose, SILENCE_MS);
  stream = new EventSource(address("api/v1/live"));
  stream.onerror = lose;
  stream.onmessage = (message) => {
    clearTimeout(timer);
    timer = setTimeout(lose, SILENCE_MS);
    if (isNew) live.connections += 1;
    isNew = false;
    live.update = JSON.parse(message.data);
    live.isLost = false;
    live.lastHeard = Date.now();
    live.beats += 1;
    redraw();
  };
}

function lose() {
  hangUp();
  if (!document.hidden) timer = setTimeout(connect, RETRY_MS);
  live.isLost = true;
  live.beats += 1;
  redraw();
}
