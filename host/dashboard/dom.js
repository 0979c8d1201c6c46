// Builds elements and updates them in place. Text only ever becomes text nodes.

const SVG_TAGS = new Set(["svg", "path", "line"]);
const HANDLERS = ["onclick", "onsubmit", "onchange", "onpointermove", "onpointerleave"];

/**
 * @param {string} name A tag and its classes, as in "td.number".
 * @param {Record<string, unknown> | null} [attributes] Those that are false, null or undefined are left out.
 * @param {Child[]} children
 */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (HANDLERS.includes(key)) Reflect.set(element, key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null || child === "") return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/**
 * Makes `parent` show `content`, and keeps the nodes that stay, with their focus, selection and
 * scroll. An element with a `data-key` is never reused for another key, so a button under the
 * pointer does not turn into another row's.
 * @param {Node} parent
 * @param {Child} content
 */
export function show(parent, content) {
  const old = [...parent.childNodes];
  const placed = nodes(content).map((fresh) => {
    const index = old.findIndex((node) => node.nodeName === fresh.nodeName && keyOf(node) === keyOf(fresh));
    return index < 0 ? fresh : update(old.splice(index, 1)[0], fresh);
  });
  for (const node of old) node.remove();
  let next = parent.firstChild;
  for (const node of placed) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function update(node, fresh) {
  if (node instanceof Element && fresh instanceof Element) {
    // The reader opens and closes these, and a refresh must not undo that.
    if (node instanceof HTMLDetailsElement) fresh.toggleAttribute("open", node.open);
    for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    for (const name of HANDLERS) Reflect.set(node, name, Reflect.get(fresh, name));
    show(node, [...fresh.childNodes]);
  } else if (node.nodeValue !== fresh.nodeValue) {
    node.nodeValue = fresh.nodeValue;
  }
  return node;
}
