// Keeps the page current: whenever the daemon says that something has changed, it is fetched again.

import { all } from "./dom.js";
import { morph } from "./morph.js";
import { holdAll, holdChanged } from "./steady.js";
import { follow } from "./stream.js";
import { fetchWithToken } from "./token.js";

/** @typedef {{ open_asks: number, tasks: number[] | null }} Change */
/** @typedef {(element: HTMLElement) => () => void} Widget */

/** The least time between two refreshes of a page that is slow to make. */
const SLOW_PACE = 2000;

/** @type {Map<string, Widget>} */
const widgets = new Map();
/** @type {Map<HTMLElement, () => void>} */
const running = new Map();
let [isRefreshing, isStale] = [false, false];

/**
 * Runs `widget` for each element that matches, while that is in the page and the page in view.
 * @param {string} selector
 * @param {Widget} widget It returns what stops it.
 */
export function mount(selector, widget) {
  widgets.set(selector, widget);
}

function tendWidgets() {
  // A browser allows a site only a few connections, so a tab that is out of view holds none.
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
      // An error page would take the place of what is being read or written.
      if (response.status >= 500) continue;
      show(new DOMParser().parseFromString(await response.text(), "text/html"));
      if (document.querySelector("[data-slow]")) await new Promise((go) => setTimeout(go, SLOW_PACE));
    }
  } catch {
    // The stream is lost too, and brings a refresh when it is back.
  } finally {
    isRefreshing = false;
  }
}

/** @param {Document} newer */
function show(newer) {
  const focused = document.activeElement;
  holdChanged(() => {
    for (const element of all("#bar, #main")) {
      const twin = newer.getElementById(element.id);
      if (twin) morph(element, twin);
    }
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    // It never lands on another ask's button, where a second Enter would answer that one.
    (focused.isConnected ? focused : all("#main")[0])?.focus({ preventScroll: true });
  }
  if (newer.getElementById("main")) document.title = newer.title;
  tendWidgets();
  document.dispatchEvent(new Event("refreshed"));
}

/** @param {Change | null} change `null` says that the daemon is away. */
function hear(change) {
  all("#offline").forEach((notice) => (notice.hidden = change !== null));
  if (!change) return void refresh();
  const count = change.open_asks > 0 ? `(${change.open_asks}) ` : "";
  const title = count + document.title.replace(/^\(\d+\) /, "");
  const task = all("[data-task]")[0]?.dataset.task;
  const concerns = !task || !change.tasks || change.tasks.includes(Number(task));
  if (concerns || title !== document.title) refresh();
  document.title = title;
}

function tellAges() {
  for (const time of all("time.age")) {
    const seconds = Math.max(0, (Date.now() - Date.parse(time.getAttribute("datetime") ?? "")) / 1000);
    const [unit, name] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "m"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
    time.textContent = `${Math.floor(seconds / unit)}${name}`;
  }
}

export function start() {
  holdAll();
  document.dispatchEvent(new Event("opened"));

  // One tab listens, and tells the others.
  const tabs = new BroadcastChannel("inspan");
  tabs.onmessage = (event) => hear(event.data);
  /** @param {Change | null} change */
  const pass = (change) => {
    hear(change);
    tabs.postMessage(change);
  };
  const listen = () => new Promise(() => follow("/v1/changes", { item: pass, lost: () => pass(null) }));
  if (isSecureContext) navigator.locks.request("changes", listen);
  else listen();
  // Something may have changed since the page was made.
  refresh();

  document.addEventListener("visibilitychange", () => {
    tendWidgets();
    refresh();
  });
  setInterval(tellAges, 5000);
  tendWidgets();
}
