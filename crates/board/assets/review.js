// Comments on the diff's lines.

import { all, make, on } from "./dom.js";
import { draftsOf, isSamePlace, saveDraft, workOf } from "./drafts.js";

/**
 * An empty comment on the line that a button belongs to.
 * @param {HTMLElement} button
 * @returns {import("./drafts.js").Draft}
 */
function placeOf(button) {
  const { file = "", line, removed } = button.dataset;
  return { commit: workOf(button).commit, file, line: Number(line), removed: removed !== undefined, text: "" };
}

/**
 * Opens the comment on a button's line, and returns its field.
 * @param {HTMLElement} button
 */
function openComment(button) {
  const row = button.parentElement;
  const open = row?.nextElementSibling?.querySelector(":scope.comment textarea");
  if (open instanceof HTMLTextAreaElement) return open;
  const { task } = workOf(button);
  const place = placeOf(button);
  const text = draftsOf(task).find((draft) => isSamePlace(draft, place))?.text;
  const field = Object.assign(make("textarea", "", text), { rows: 1, placeholder: "What should change here?", ariaLabel: `Your comment on line ${place.line}` });
  const box = make("div", "composer comment");
  const remove = make("button", "button quiet", "Remove");
  field.addEventListener("input", () => saveDraft(task, { ...place, text: field.value }));
  remove.addEventListener("click", () => {
    saveDraft(task, place);
    box.remove();
    button.focus();
  });
  box.append(field, remove);
  row?.after(box);
  return field;
}

/**
 * Shows the comments that were written on a chunk's lines before the page was loaded.
 * @param {HTMLElement} chunk
 */
export function reopenComments(chunk) {
  const drafts = draftsOf(workOf(chunk).task);
  const hasDraft = (/** @type {HTMLElement} */ button) => drafts.some((draft) => isSamePlace(draft, placeOf(button)));
  all("[data-line]", chunk).filter(hasDraft).forEach(openComment);
}

on("click", "[data-decidable] [data-line]", (button) => openComment(button).focus());

on("keydown", "[data-line]", (button, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = all("[data-line]");
  buttons[buttons.indexOf(button) + step]?.focus();
});
