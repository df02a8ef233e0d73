// Keeps a click from deciding something that has only just come under the pointer.

import { all } from "./dom.js";

/** As long as the slowest double click. */
const TIME_TO_SEE = 500;
/** The other buttons send only what was typed for them. */
const DECIDING = "[data-post]:not([data-needs-text]), [data-approve]";

/** @type {WeakMap<HTMLElement, symbol>} The latest wait of each button. */
const waits = new WeakMap();
/** @type {Element | null} */
let lastClicked = null;

/**
 * Turns a button off until it has been on the screen long enough.
 * @param {HTMLElement} button
 */
function hold(button) {
  const wait = Symbol();
  waits.set(button, wait);
  button.ariaDisabled = "true";
  const release = () => {
    if (waits.get(button) === wait) button.ariaDisabled = null;
  };
  requestAnimationFrame(() => setTimeout(release, TIME_TO_SEE));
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

export function holdAll() {
  all(DECIDING).forEach(hold);
}

/**
 * Holds each button that `change` adds, moves or gives another meaning.
 * @param {() => void} change
 */
export function holdChanged(change) {
  const before = new Map(all(DECIDING).map((button) => [button, describe(button)]));
  change();
  all(DECIDING).filter((button) => before.get(button) !== describe(button)).forEach(hold);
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
  // So that a run of clicks never gets through.
  hold(button);
}

addEventListener("click", refuseEarlyClick, { capture: true });
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && buttonOf(event)) event.preventDefault();
});
