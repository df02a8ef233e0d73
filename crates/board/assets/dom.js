// DOM helpers. Text is never inserted as HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {string} text
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/**
 * Calls `handle` for events in any element that matches `selector`, including ones added later.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[Type]) => unknown} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element ? event.target.closest(selector) : null;
    if (element instanceof HTMLElement) handle(element, event);
  });
}

/**
 * Shows a notice until it is clicked, or has had time to be read.
 * @param {string} text
 */
export function notify(text) {
  all("#notice").forEach((earlier) => earlier.remove());
  const notice = Object.assign(make("p", "", text), { id: "notice" });
  notice.addEventListener("click", () => notice.remove());
  document.getElementById("notices")?.append(notice);
  setTimeout(() => notice.remove(), 4000 + 60 * text.length);
}
