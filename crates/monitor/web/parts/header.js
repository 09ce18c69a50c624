// @ts-check
// The bar at the top: the site's name, the views that it has, and whether the page is live.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { live } from "../core/live.js";
import { isDark, switchTheme } from "../core/theme.js";
import { tabsOf } from "../views/all.js";
import { status } from "./basics.js";
import { showShortcuts } from "./shortcuts.js";
import { signingButton } from "./signing.js";

/**
 * @param {string} current
 * @param {Api.Overview | undefined} site
 */
export function header(current, site) {
  const tabs = tabsOf(site).map(({ name, title, badge }) => {
    const number = site && badge ? badge(site) : 0;
    const props = { key: name, href: `#/${name}`, "aria-current": name === current && "page" };
    return h("a", props, title, number > 0 && h("span.badge", {}, count(number)));
  });
  return h(
    "header.top",
    {},
    h("a.brand", { href: "#/" }, h("img", { src: "web/icon.svg", alt: "" }), site?.name ?? "Beowright"),
    h("nav", { "aria-label": "Views" }, tabs),
    h(
      "div.corner",
      {},
      live.isLost ? status("error", "Offline") : live.update && status("ok", "Live"),
      signingButton(),
      iconButton(isDark() ? "Light theme" : "Dark theme", switchTheme, h("span.half-moon")),
      iconButton("Keys", showShortcuts, "?"),
    ),
  );
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {import("../core/dom.js").Content} icon
 */
export function iconButton(label, onclick, icon) {
  return h("button.button.icon", { title: label, "aria-label": label, onclick }, icon);
}
