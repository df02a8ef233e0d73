// Keeps the page up to date by fetching it again whenever the daemon reports a change.

import { all } from "./dom.js";
import { morph } from "./morph.js";
import { guardAll, guardChanged } from "./click-guard.js";
import { follow } from "./stream.js";
import { fetchWithToken } from "./token.js";

/** @typedef {{ open_asks: number, tasks: number[] | null }} Change */
/** @typedef {(element: HTMLElement) => () => void} Widget */

/** The minimum time between refreshes of a page that is slow to render. */
const SLOW_REFRESH_INTERVAL = 2000;

/** @type {Map<string, Widget>} */
const widgets = new Map();
/** @type {Map<HTMLElement, () => void>} */
const running = new Map();
let isRefreshing = false;
let isStale = false;

/**
 * Runs `widget` for each matching element, for as long as the element exists and the tab is
 * visible.
 * @param {string} selector
 * @param {Widget} widget Returns a function that stops it.
 */
export function mount(selector, widget) {
  widgets.set(selector, widget);
}

function syncWidgets() {
  // Browsers allow only a few connections to a site, so a hidden tab closes its streams.
  for (const [element, stop] of running) {
    if (element.isConnected && !document.hidden) continue;
    stop();
    running.delete(element);
  }
  for (const [selector, widget] of document.hidden ? [] : widgets) {
    for (const element of all(selector)) {
      if (!running.has(element)) running.set(element, widget(element));
    }
  }
}

export async function refresh() {
  isStale = true;
  if (isRefreshing || document.hidden) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      const response = await fetchWithToken(location.href, { headers: { "inspan-refresh": "true" } });
      if (response.status === 401) return location.reload();
      // An error page would replace what the user is reading or writing.
      if (response.status >= 500) continue;
      show(new DOMParser().parseFromString(await response.text(), "text/html"));
      if (document.querySelector("[data-slow]")) await new Promise((resolve) => setTimeout(resolve, SLOW_REFRESH_INTERVAL));
    }
  } catch {
    // The change stream is down too, and triggers a refresh when it reconnects.
  } finally {
    isRefreshing = false;
  }
}

/** @param {Document} newer */
function show(newer) {
  const focused = document.activeElement;
  guardChanged(() => {
    for (const element of all("#bar, #main")) {
      const replacement = newer.getElementById(element.id);
      if (replacement) morph(element, replacement);
    }
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    // Focus must not move to another ask's button, where a second Enter would answer that ask.
    (focused.isConnected ? focused : all("#main")[0])?.focus({ preventScroll: true });
  }
  if (newer.getElementById("main")) document.title = newer.title;
  syncWidgets();
  document.dispatchEvent(new Event("refreshed"));
}

/** @param {Change | null} change `null` means that the daemon is down. */
function onChange(change) {
  all("#offline").forEach((notice) => (notice.hidden = change !== null));
  if (!change) {
    refresh();
    return;
  }
  const count = change.open_asks > 0 ? `(${change.open_asks}) ` : "";
  const title = count + document.title.replace(/^\(\d+\) /, "");
  const task = all("[data-task]")[0]?.dataset.task;
  const isRelevant = !task || !change.tasks || change.tasks.includes(Number(task));
  if (isRelevant || title !== document.title) refresh();
  document.title = title;
}

function updateAges() {
  for (const time of all("time.age")) {
    const seconds = Math.max(0, (Date.now() - Date.parse(time.getAttribute("datetime") ?? "")) / 1000);
    const [unit, name] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "m"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
    time.textContent = `${Math.floor(seconds / unit)}${name}`;
  }
}

export function start() {
  guardAll();
  document.dispatchEvent(new Event("opened"));

  // One tab follows the stream, and passes each change on to the others.
  const tabs = new BroadcastChannel("inspan");
  tabs.onmessage = (event) => onChange(event.data);
  /** @param {Change | null} change */
  const pass = (change) => {
    onChange(change);
    tabs.postMessage(change);
  };
  const listen = () => new Promise(() => follow("/v1/changes", { item: pass, lost: () => pass(null) }));
  if (isSecureContext) navigator.locks.request("changes", listen);
  else listen();
  // Something may have changed since the page was made.
  refresh();

  document.addEventListener("visibilitychange", () => {
    syncWidgets();
    refresh();
  });
  setInterval(updateAges, 5000);
  syncWidgets();
}
