// @ts-check
// The only changes that the page can make: to silence an alert, to end a silence, and to accept a state as normal.

import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { quoted } from "./basics.js";
import { askToChange } from "./signing.js";

const HOUR = 3600;
const MOST_LISTED = 8;

/** @type {[number, string][]} */
const LENGTHS = [
  [HOUR, "1 hour"],
  [4 * HOUR, "4 hours"],
  [24 * HOUR, "1 day"],
  [7 * 24 * HOUR, "1 week"],
  [30 * 24 * HOUR, "30 days"],
];

/**
 * @param {string} label
 * @param {import("../core/dom.js").Tag} control
 */
function field(label, control) {
  return h("label.field", {}, label, control);
}

/**
 * @param {import("../core/dom.js").Content} subject
 * @param {(form: FormData) => Api.Matcher} matcher
 */
function ask(subject, matcher) {
  const lengths = LENGTHS.map(([seconds, text]) => h("option", { value: seconds }, text));
  const content = [
    subject,
    field("For", h("select", { name: "seconds" }, lengths)),
    field("Comment", h("input", { name: "comment", maxlength: 200, autocomplete: "off" })),
    h("p.note", {}, "A silenced alert is still shown here, but nobody is told of it."),
  ];
  /** @param {FormData} form */
  const run = (form) =>
    api.silence({ ...matcher(form), seconds: Number(form.get("seconds")), comment: String(form.get("comment")) });
  askToChange({ title: "Silence", content, action: { verb: "Silence", run } });
}

/** @param {Api.Alert} alert */
export function askToSilence(alert) {
  const { key, kind, rule } = alert;
  const scopes = [
    h("option", { value: "one" }, "This alert"),
    h("option", { value: "kind" }, `Every alert “${rule ?? words(kind)}”`),
  ];
  const scope = field("What", h("select", { name: "scope" }, scopes));
  const subject = [h("p", {}, quoted(alert.summary, alert.subnet)), scope];
  ask(subject, (form) => (form.get("scope") === "one" ? { key } : { kind, rule }));
}

export function askToSilenceDevices() {
  const input = h("input", { name: "device", required: true, placeholder: "gpu[01-04] leaf2" });
  ask(field("Every alert of these nodes or switches", input), (form) => ({
    device: String(form.get("device")).trim(),
  }));
}

/** @param {Api.Alert[]} alerts */
function listed(alerts) {
  const lines = alerts.slice(0, MOST_LISTED).map((alert) => h("li", {}, quoted(alert.summary, alert.subnet)));
  return h("ul", {}, lines, alerts.length > MOST_LISTED && h("li", {}, `${alerts.length - MOST_LISTED} more`));
}

/**
 * Says first what that does to each alert.
 * @param {Api.Silence} silence
 */
export async function askToEndSilence({ id, covers }) {
  // Without an answer nothing is promised, and ending it says what is wrong.
  const [silences, alerts] = await api.silencesAndAlerts().catch(() => [[], []]);
  const own = silences.find((silence) => silence.id === id);
  const covered = alerts.filter((alert) => own?.alerts.includes(alert.id));
  const held = covered.filter((alert) => silences.some((other) => other !== own && other.alerts.includes(alert.id)));
  const freed = covered.filter((alert) => !held.includes(alert));
  const content = [
    h("p", {}, "It covers ", covers, "."),
    own && covered.length === 0 && h("p.note", {}, "No such alert fires now."),
    freed.length > 0 && h("div", {}, "No longer silenced:", listed(freed)),
    held.length > 0 && h("div", {}, "Still held back by another silence:", listed(held)),
  ];
  askToChange({ title: "End the silence", content, action: { verb: "End it", run: () => api.unsilence(id) } });
}

/** @param {Api.Alert} alert */
export function askToUnsilence({ id, summary, subnet }) {
  const effect = "All silences end for this alert. They go on for the other alerts that they cover.";
  const content = [h("p", {}, quoted(summary, subnet)), h("p.note", {}, effect)];
  askToChange({ title: "End the silence", content, action: { verb: "End it", run: () => api.unsilenceAlert(id) } });
}

/** @param {Api.Alert} alert */
export function askToAccept(alert) {
  const effect = "The alert ends, and the present state counts as normal from now on.";
  const content = [h("p", {}, quoted(alert.summary, alert.subnet)), h("p.note", {}, effect)];
  askToChange({ title: "Accept as normal", content, action: { verb: "Accept", run: () => api.accept(alert.id) } });
}
