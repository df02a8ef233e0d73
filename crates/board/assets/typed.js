// Keeps what is typed into a field that has `data-save`, until it has been sent.

import { all, on } from "./dom.js";

const PREFIX = "typed ";

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Field */

/** @type {WeakSet<Field>} */
const restored = new WeakSet();

/**
 * @param {ParentNode} within
 * @returns {Field[]}
 */
export function savedFields(within = document) {
  return all("[data-save]", within).filter((field) => field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement);
}

/** @param {Field} field */
export function save(field) {
  const key = PREFIX + field.dataset.save;
  if (field.value === field.defaultValue) localStorage.removeItem(key);
  else localStorage.setItem(key, field.value);
}

/**
 * Removes the text that was sent. Whatever was typed after it stays.
 * @param {Field} field
 * @param {string} sent
 */
export function removeSent(field, sent) {
  if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length).trimStart();
  save(field);
}

/** @param {Field} field */
export function forget(field) {
  localStorage.removeItem(PREFIX + field.dataset.save);
}

function restore() {
  for (const field of savedFields().filter((field) => !restored.has(field) && !field.readOnly)) {
    restored.add(field);
    const text = localStorage.getItem(PREFIX + field.dataset.save);
    if (text === null) continue;
    field.value = text;
    field.closest("[data-scope]")?.setAttribute("data-open", "");
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

on("input", "[data-save]", (field) => {
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) save(field);
});
// Other modules note a form's first values when the page opens, so this comes after them.
document.addEventListener("opened", () => queueMicrotask(restore));
document.addEventListener("refreshed", restore);
