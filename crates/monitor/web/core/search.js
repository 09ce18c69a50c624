// @ts-check
// Searches the lists that the page has whole. The monitor searches the fabric.

/** `port 3` must not fit port 13. A node set may have blanks in its brackets. */
const TERMS = /\b(?:port|lid)\s+\d+\b|(?:\[[^\]]*\]|\S)+/g;
const NODE_SETS = /(?:\[[^\]]*\]|[^,])+/g;
const ADDRESSES = /\b(?:0x[\da-f]{16}|lid \d+)\b/g;
const LABELS = /\b(?:jobid|nodename|nodelist|nodes|batchhost)=|\bjob(?:id)?:?\s+(?=\d)/g;

/**
 * Those items in whose texts each term stands, and one of several names. A term that is some item's whole text, as a
 * node's name is, does not fit a longer word.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown[]} textsOf The first is its name.
 * @param {string} query
 * @param {boolean} [hasAllNodes] Otherwise `c1` may be a node that no item names, and must not fit `c10`.
 */
export function fitting(items, textsOf, query, hasAllNodes = false) {
  const [plain, isCable] = [query.toLowerCase().replace(LABELS, ""), /<->|↔/.test(query)];
  const pasted = (plain.replace(/<->|↔/g, " ").replace(/\blid[:=]/g, "lid ").match(TERMS) ?? [])
    .map((term) => term.replace(/^[("']+|[)"',]+$/g, "").replace(/\s+/g, " "))
    .filter(Boolean);
  if (pasted.length === 0) return items;
  const texts = items.map((item) => textsOf(item).map((text) => String(text ?? "").toLowerCase()));
  const joined = texts.map((own) => own.join(" "));
  const terms = pasted.map((term) => meant(term, joined));
  const shapes = terms.map((term) => term.replace(/(\[[^\]]*\]|\d)+/g, "#"));
  const tests = terms.map((term, at) => {
    const isWhole = term !== pasted[at] || /^(port|lid) /.test(term) || texts.some((own) => own.includes(term));
    const hasItsLike = !term.startsWith("port ") && shapes.filter((shape) => shape === shapes[at]).length > 1;
    const isName = !isCable && (hasItsLike || term.includes("[") || texts.some(([name]) => name === term));
    return { isName, fits: testOf(term, isWhole, hasAllNodes) };
  });
  const [names, others] = [tests.filter(({ isName }) => isName), tests.filter(({ isName }) => !isName)];
  return items.filter((_, at) => {
    const passes = (/** @type {(typeof tests)[0]} */ { fits }) => fits(joined[at]);
    return others.every(passes) && (names.length === 0 || names.some(passes));
  });
}

/**
 * A number is first a LID. A domain or a job's step is dropped, unless it stands in some text.
 * @param {string} term
 * @param {string[]} texts
 */
function meant(term, texts) {
  if (/^(\d+|0x[\da-f]{1,4})$/.test(term)) {
    const lid = `lid ${Number(term)}`;
    return !/^0\d/.test(term) && texts.some(testOf(lid, true, true)) ? lid : term;
  }
  if (texts.some((text) => text.includes(term))) return term;
  return term.replace(/(?<=[\w\]])\.[a-z][\w.-]*/g, "").replace(/^([\d_+]+)\.\d+$/, "$1");
}

/**
 * @param {string} term
 * @param {boolean} isWhole
 * @param {boolean} hasAllNodes
 * @returns {(text: string) => boolean}
 */
function testOf(term, isWhole, hasAllNodes) {
  const guid = /^(0x)?[\da-f:]{7,}$/.test(term) && term.replace(/^0x|:/g, "").replace(/^0+(?=.)/, "");
  const sets = /[[,]/.test(term) ? (term.match(NODE_SETS) ?? []).map(nodeSet) : [];
  const hasNode = (/** @type {string} */ text) => text.split(/[^\w-]+/).some((word) => sets.some((has) => has(word)));
  const isOther = (/** @type {string} */ text) => (sets.length > 0 && hasNode(text)) || hasTask(text, term);
  if (isWhole || (!hasAllNodes && !guid && /^[a-z].*\d$/.test(term))) {
    const word = new RegExp(`(?<![a-z0-9])${literally(term)}(?![${isWhole ? "a-z" : ""}0-9])`);
    return (text) => word.test(text) || isOther(text);
  }
  // A few digits are part of many GUIDs and LIDs.
  if (/^(\d{1,5}|[\da-f]{1,3})$/.test(term)) return (text) => text.replace(ADDRESSES, "").includes(term);
  return (text) => text.includes(term) || (guid && text.includes(guid)) || isOther(text);
}

/**
 * Whether a task such as `812_7` is among those that wait as `812_[1,5-99:2%4]`.
 * @param {string} text
 * @param {string} term
 */
function hasTask(text, term) {
  const [, array, task] = /^(\d+)_(\d+)$/.exec(term) ?? [];
  if (!array) return false;
  const list = new RegExp(`(?<!\\d)${array}_\\[([^%\\]]+)`).exec(text)?.[1];
  return (list?.split(",") ?? []).some((run) => {
    const [first, last, step = 1] = run.split(/[-:]/).map(Number);
    return Number(task) >= first && Number(task) <= (last ?? first) && (Number(task) - first) % step === 0;
  });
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
