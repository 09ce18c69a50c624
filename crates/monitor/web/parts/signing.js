// @ts-check
// Signing in and out, where the monitor lets guests read. With a secret of the site's own, the browser asks for it.

import * as api from "../core/api.js";
import { setToken, tokenIn } from "../core/credential.js";
import { h } from "../core/dom.js";
import { mark } from "./basics.js";
import { openDialog } from "./dialog.js";

/** @param {string | null} token */
function become(token) {
  setToken(token);
  // All that is shown was read in the other role.
  location.reload();
}

/** @param {Api.Access} access */
function askToSignIn({ link_file: file }) {
  const input = h("input", { name: "token", type: "password", required: true, autocomplete: "off" });
  const content = [
    h("p", {}, "On the monitor's machine, this prints the link: ", h("code", {}, `sudo cat ${file}`)),
    h("label.field", {}, "Link or token", input),
  ];
  /** @param {FormData} form */
  const run = async (form) => {
    const token = tokenIn(String(form.get("token")));
    if (!/^[\x21-\x7e]+$/.test(token) || !(await api.isToken(token))) throw new Error("that is not this monitor's token");
    become(token);
  };
  openDialog({ title: "Sign in", content, action: { verb: "Sign in", run } });
}

/**
 * Opens the dialog of a change. A guest is asked to sign in first.
 * @param {import("./dialog.js").Dialog} change
 */
export function askToChange(change) {
  const access = api.access().data;
  if (access && !access.signed_in) askToSignIn(access);
  else openDialog(change);
}

export function signingButton() {
  const access = api.access().data;
  if (!access?.link_file) return null;
  const onclick = access.signed_in ? () => become(null) : () => askToSignIn(access);
  return h("button.button", { onclick }, access.signed_in ? "Sign out" : "Sign in");
}

export function guestNotice() {
  if (!api.access().data?.is_partial) return null;
  const text = h("span", {}, h("b", {}, "You are not signed in."), " What Slurm keeps private is left out here.");
  return h("p.notice", { key: "guest", class: "info" }, mark("info"), text);
}
