// @ts-check
// The token with which this browser has signed in. It is no cookie, since a browser sends those to every port of a
// machine, and other users may have servers there.

const NAME = `beowright-token ${location.pathname}`;

/** @type {string | null} */
let token = null;
try {
  token = localStorage.getItem(NAME);
} catch {
  // Without storage, it lasts as long as the tab.
}

/** @param {string | null} wanted */
export function setToken(wanted) {
  token = wanted;
  try {
    if (wanted) localStorage.setItem(NAME, wanted);
    else localStorage.removeItem(NAME);
  } catch {
    // As above.
  }
}

/**
 * From a link, or as it is.
 * @param {string} text
 */
export function tokenIn(text) {
  return text.trim().replace(/^.*#token=/, "");
}

/**
 * The headers that sign a request.
 * @returns {Record<string, string>}
 */
export function credential() {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** A link has it after the `#`, which no server or proxy is sent. It must not stay in the address. */
function takeFromAddress() {
  if (!/^#token=[\x21-\x7e]+$/.test(location.hash)) return false;
  setToken(tokenIn(location.hash));
  history.replaceState(null, "", "#/");
  return true;
}

takeFromAddress();
addEventListener("hashchange", () => takeFromAddress() && location.reload());
