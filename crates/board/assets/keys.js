// The keyboard, and the search as it is typed.

import { all, on } from "./dom.js";
import { refresh } from "./live.js";

/** @param {number} step */
function moveAmongRows(step) {
  const rows = all(".ask header a, .task > a");
  const current = rows.findIndex((row) => row.closest(".ask, .task")?.contains(document.activeElement));
  rows[Math.max(0, current + step)]?.focus();
}

/** @type {Record<string, (() => void) | undefined>} */
const SHORTCUTS = {
  "/": () => all("#search input")[0]?.focus(),
  n: () => all("#new")[0]?.click(),
  j: () => moveAmongRows(1),
  k: () => moveAmongRows(-1),
};

on("keydown", "html", (_, event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, #terminal");
  const shortcut = SHORTCUTS[event.key];
  if (!shortcut || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  shortcut();
});

on("keydown", "textarea", (field, event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (event.repeat) return;
  const place = field.closest(".composer, form");
  if (place) all("[data-needs-text], [data-send-back], #type, form button", place)[0]?.click();
});

/** @param {HTMLElement} field */
function search(field) {
  const url = new URL(location.href);
  const query = field instanceof HTMLInputElement ? field.value : "";
  if (query === (url.searchParams.get("search") ?? "")) return;
  if (query) url.searchParams.set("search", query);
  else url.searchParams.delete("search");
  history.replaceState(null, "", url);
  refresh();
}

on("submit", "#search", (_, event) => event.preventDefault());
on("input", "#search input", search);
