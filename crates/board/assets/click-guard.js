// Keeps a click from pressing a button that has only just appeared under the pointer.

import { all } from "./dom.js";

/** As long as the slowest double click. */
const DELAY = 500;
/** The buttons to guard. The others send only text that was typed for them. */
const DECIDING = "[data-post]:not([data-needs-text]), [data-approve]";

/** @type {WeakMap<HTMLElement, symbol>} The latest wait of each button. */
const waits = new WeakMap();
/** @type {Element | null} */
let lastClicked = null;

/**
 * Disables a button until it has been on the screen long enough to be read.
 * @param {HTMLElement} button
 */
function disableBriefly(button) {
  const wait = Symbol();
  waits.set(button, wait);
  button.ariaDisabled = "true";
  const release = () => {
    if (waits.get(button) === wait) button.ariaDisabled = null;
  };
  requestAnimationFrame(() => setTimeout(release, DELAY));
}

/**
 * Where a button is, and what it does.
 * @param {HTMLElement} button
 */
function describe(button) {
  const { left, top } = button.getBoundingClientRect();
  const commit = button.closest("[data-commit]")?.getAttribute("data-commit");
  return [Math.round(left), Math.round(top), button.dataset.post, button.dataset.body, commit].join();
}

export function guardAll() {
  all(DECIDING).forEach(disableBriefly);
}

/**
 * Runs `change`, and briefly disables each button that it added, moved or gave another action.
 * @param {() => void} change
 */
export function guardChanged(change) {
  const before = new Map(all(DECIDING).map((button) => [button, describe(button)]));
  change();
  all(DECIDING).filter((button) => before.get(button) !== describe(button)).forEach(disableBriefly);
}

/** @param {Event} event */
function buttonOf(event) {
  return event.target instanceof Element ? event.target.closest(DECIDING) : null;
}

/** @param {MouseEvent} event */
function refuseEarlyClick(event) {
  const button = buttonOf(event);
  const beganElsewhere = event.detail > 1 && button !== lastClicked;
  lastClicked = button;
  if (!(button instanceof HTMLElement) || !(button.ariaDisabled || beganElsewhere)) return;
  event.stopPropagation();
  // Restart the delay, so that rapid clicks never get through.
  disableBriefly(button);
}

addEventListener("click", refuseEarlyClick, { capture: true });
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && buttonOf(event)) event.preventDefault();
});
