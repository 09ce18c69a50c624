// @ts-check
// Searches the lists that the page has whole. The monitor searches the fabric.

/** `port 3` must not fit port 13. A node set may have blanks in its brackets. */
const TERMS = /\b(?:port|lid)\s+\d+\b|(?:\[[^\]]*\]|\S)+/g;
const NODE_SETS = /(?:\[[^\]]*\]|[^,])+/g;

/**
 * Those items in whose texts each term stands. A term that is some item's whole text, as a node's name is, does not
 * fit a longer word.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown[]} textsOf
 * @param {string} query
 */
export function fitting(items, textsOf, query) {
  const terms = (query.toLowerCase().replace(/<->|↔/g, " ").match(TERMS) ?? [])
    .map((term) => term.replace(/^[("']+|[)"',]+$/g, "").replace(/\s+/g, " "))
    .filter(Boolean);
  if (terms.length === 0) return items;
  const texts = items.map((item) => textsOf(item).map((text) => String(text ?? "").toLowerCase()));
  const tests = terms.map((term) =>
    testOf(term, /^(port|lid) /.test(term) || texts.some((own) => own.includes(term))),
  );
  return items.filter((_, at) => {
    const all = texts[at].join(" ");
    return tests.every((fits) => fits(all));
  });
}

/**
 * @param {string} term
 * @param {boolean} isWhole
 * @returns {(text: string) => boolean}
 */
function testOf(term, isWhole) {
  if (isWhole) {
    const word = new RegExp(`(?<![a-z0-9])${literally(term)}(?![a-z0-9])`);
    return (text) => word.test(text);
  }
  const guid = /^(0x)?[\da-f:]{7,}$/.test(term) && term.replace(/^0x|:/g, "").replace(/^0+(?=.)/, "");
  const sets = /[[,]/.test(term) ? (term.match(NODE_SETS) ?? []).map(nodeSet) : [];
  const hasNode = (/** @type {string} */ text) => text.split(/[^\w-]+/).some((word) => sets.some((has) => has(word)));
  return (text) => text.includes(term) || (guid && text.includes(guid)) || (sets.length > 0 && hasNode(text));
}

/** @param {string} text */
function literally(text) {
  return text.replace(/[^\w\s]/g, "\\$&");
}

/**
 * Tells the names of a set such as `rack[1-2]n[01-04,07]`, without listing them.
 * @param {string} set
 * @returns {(name: string) => boolean}
 */
function nodeSet(set) {
  const pieces = set.split(/\[([^\]]*)\]/);
  const shape = new RegExp(`^${pieces.map((piece, at) => (at % 2 ? "(\\d+)" : literally(piece))).join("")}$`);
  const lists = pieces.filter((_, at) => at % 2).map((list) => list.replaceAll(" ", "").split(","));
  /** @type {(digits: string, run: string) => boolean} */
  const isIn = (digits, run) => {
    const [first, last = first] = run.split("-");
    const number = Number(digits);
    return number >= Number(first) && number <= Number(last) && String(number).padStart(first.length, "0") === digits;
  };
  return (name) => {
    const numbers = shape.exec(name)?.slice(1);
    return numbers?.every((digits, at) => lists[at].some((run) => isIn(digits, run))) ?? false;
  };
}
