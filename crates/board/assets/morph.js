// Updates the page in place from a newer copy, without disturbing what the user is doing.

/** Attributes that change in the browser, and that the server does not know about. */
const BROWSER_STATE = new Set(["open", "data-open", "data-several-open", "checked", "selected", "aria-busy", "aria-disabled"]);

/**
 * @param {Element} element
 * @param {Element} newer
 */
export function morph(element, newer) {
  if (element.hasAttribute("data-keep") || element.isEqualNode(newer)) return;
  for (const name of new Set([...element.getAttributeNames(), ...newer.getAttributeNames()])) {
    const value = newer.getAttribute(name);
    if (BROWSER_STATE.has(name) || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  if (element instanceof HTMLTextAreaElement) return;
  const chosen = element instanceof HTMLSelectElement ? element.value : "";
  morphChildren(element, newer);
  if (element instanceof HTMLSelectElement) {
    element.selectedIndex = Math.max(0, [...element.options].findIndex((option) => option.value === chosen));
  }
}

/**
 * A choice that is ticked stays, even when it is no longer offered.
 * @param {Node} node
 */
function isTicked(node) {
  return node instanceof HTMLLabelElement && node.querySelector("input:checked") !== null;
}

/**
 * Children with an id are matched by it, and the others in their order.
 * @param {Element} element
 * @param {Element} newer
 */
function morphChildren(element, newer) {
  /** @type {(node: Node) => string} */
  const key = (node) => (node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName);
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of [...element.childNodes].reverse()) {
    const alike = unused.get(key(child)) ?? [];
    alike.push(child);
    unused.set(key(child), alike);
  }
  const children = [...newer.childNodes].map((wanted) => {
    const child = unused.get(key(wanted))?.pop() ?? wanted;
    if (child !== wanted && child instanceof Element && wanted instanceof Element) morph(child, wanted);
    else if (child.nodeValue !== wanted.nodeValue) child.nodeValue = wanted.nodeValue;
    return child;
  });
  // Moving an element loses its focus and scroll position, so remove the unused ones first.
  [...unused.values()].flat().filter((child) => !isTicked(child)).forEach((child) => child.remove());
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else element.insertBefore(child, next);
  }
}
