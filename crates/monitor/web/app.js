// @ts-check
// Draws the page from the address and the monitor's data, again whenever either changes.

import * as api from "./core/api.js";
import { forgetUnused } from "./core/cache.js";
import { h, patch } from "./core/dom.js";
import { listen, live } from "./core/live.js";
import { drawWith, redraw } from "./core/redraw.js";
import { route } from "./core/route.js";
import { empty, link } from "./parts/basics.js";
import { dialog } from "./parts/dialog.js";
import { header } from "./parts/header.js";
import { notices } from "./parts/notices.js";
import { onShortcut } from "./parts/shortcuts.js";
import { guestNotice } from "./parts/signing.js";
import { VIEWS } from "./views/all.js";

/** Keeps `3 min ago` true. */
const AGEING_MS = 5_000;

let shownPlace = "";

function draw() {
  const here = route();
  const place = [here.view, ...here.path].join("/");
  const view = VIEWS.find((each) => each.name === here.view);
  const overview = api.overview();
  const site = overview.data;
  const content = view ? site && view.draw(here, site) : empty("There is no such view.", link("#/", "Overview"));
  patch(/** @type {Element} */ (document.getElementById("app")), [
    h("button.skip", { onclick: focusContent }, "Skip to the content"),
    header(here.view, site),
    notices(overview),
    guestNotice(),
    h("main", { key: place, tabindex: -1, class: `${view?.name}-view${live.isLost ? " old" : ""}` }, content),
    dialog(),
  ]);
  forgetUnused();

  const firing = site && !live.isLost ? site.alerts_firing - site.alerts_silenced : 0;
  document.title = `${firing > 0 ? `(${firing}) ` : ""}${view?.title ?? "Not found"} · ${site?.name ?? "Beowright"}`;
  if (shownPlace && shownPlace !== place) {
    scrollTo(0, 0);
    focusContent();
  }
  shownPlace = place;
}

function focusContent() {
  document.querySelector("main")?.focus({ preventScroll: true });
}

addEventListener("hashchange", redraw);
addEventListener("keydown", onShortcut);
setInterval(() => document.hidden || redraw(), AGEING_MS);
listen();
drawWith(draw);
