// @ts-check
// Views describe elements as plain values, and `patch` changes only what differs. So an update keeps focus, scroll and
// selection. A string is always text: nothing here parses markup.

/**
 * Attributes, but for: `key`, which identifies an element among its siblings; `on…`, a listener; `style`,
 * properties by
 * name; `value`, a field's content; and `ref`, which is called with the element after each patch.
 * @typedef {Record<string, unknown>} Props
 */
/** @typedef {{ name: string, props: Props, children: (Tag | string)[] }} Tag */
/** @typedef {Tag | string | number | false | null | undefined | Contents} Content */
/** @typedef {{ readonly [index: number]: Content, readonly length: number }} Contents */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const described = new WeakMap();

/**
 * @param {string} selector A tag's name and its classes, such as `p.note`.
 * @param {Props} [props]
 * @param {...Content} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const className = [...classes, props.class].filter(Boolean).join(" ");
  return { name, props: { ...props, class: className || null }, children: flatten(children) };
}

/**
 * @param {Content} content
 * @returns {(Tag | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content === false || content === null || content === undefined || content === "") return [];
  return [typeof content === "number" ? String(content) : /** @type {Tag | string} */ (content)];
}

/**
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  /** @type {(() => void)[]} */
  const afterwards = [];
  patchChildren(parent, flatten(content), afterwards);
  afterwards.forEach((call) => call());
}

/**
 * Siblings of one identity are reused in their order.
 * @param {Tag | string | undefined} item
 */
function identity(item) {
  return typeof item === "object" ? `${item.name} ${item.props.key ?? item.props.class}` : "";
}

/**
 * @param {Element} parent
 * @param {(Tag | string)[]} items
 * @param {(() => void)[]} afterwards
 */
function patchChildren(parent, items, afterwards) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const id = identity(described.get(node));
    if (!spare.has(id)) spare.set(id, []);
    spare.get(id)?.push(node);
  }
  const nodes = items.map((item) => spare.get(identity(item))?.shift() ?? create(parent, item));
  [...spare.values()].flat().forEach((node) => node.remove());

  let next = parent.firstChild;
  nodes.forEach((node, at) => {
    // An element that moves loses the focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, items[at], afterwards);
  });
}

/**
 * @param {Element} parent
 * @param {Tag | string} item
 * @returns {ChildNode}
 */
function create(parent, item) {
  if (typeof item === "string") return document.createTextNode(item);
  const isDrawing = item.name === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, item.name) : document.createElement(item.name);
}

/**
 * @param {ChildNode} node
 * @param {Tag | string} item
 * @param {(() => void)[]} afterwards
 */
function update(node, item, afterwards) {
  if (typeof item === "string") {
    if (node.nodeValue !== item) node.nodeValue = item;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const earlier = described.get(element);
  if (earlier === item) return;
  described.set(element, item);
  patchChildren(element, item.children, afterwards);
  for (const name in { ...earlier?.props, ...item.props }) {
    if (item.props[name] !== earlier?.props[name]) setProp(element, name, item.props[name]);
  }
  const { ref } = item.props;
  if (typeof ref === "function") afterwards.push(() => ref(element));
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function setProp(element, name, value) {
  if (name === "key" || name === "ref") return;
  if (name === "style") {
    Object.assign(element.style, value);
  } else if (name.startsWith("on") || name === "value") {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? null);
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}
