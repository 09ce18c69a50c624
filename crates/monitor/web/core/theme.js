// @ts-check
// The system's theme applies until the user chooses the other. early.js restores that choice.

import { redraw } from "./redraw.js";

const STORED_AS = "beowright-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const chosen = document.documentElement.dataset;

systemIsDark.addEventListener("change", redraw);

export function isDark() {
  return chosen.theme ? chosen.theme === "dark" : systemIsDark.matches;
}

export function switchTheme() {
  const wantsDark = !isDark();
  if (wantsDark === systemIsDark.matches) delete chosen.theme;
  else chosen.theme = wantsDark ? "dark" : "light";
  try {
    if (chosen.theme) localStorage.setItem(STORED_AS, chosen.theme);
    else localStorage.removeItem(STORED_AS);
  } catch {
    // Without storage, the choice lasts as long as the page.
  }
  redraw();
}
