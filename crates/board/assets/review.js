// Comments on the diff's lines, ranges and files.

import { all, make, on } from "./dom.js";
import { draftsOf, isSamePlace, saveDraft, workOf } from "./drafts.js";

/**
 * An empty comment on the line that a button belongs to.
 * @param {HTMLElement} button
 * @returns {import("./drafts.js").Draft}
 */
function placeOf(button) {
  const { file = "", line, removed } = button.dataset;
  return { commit: workOf(button).commit, file, line: line ? Number(line) : null, removed: removed !== undefined, text: "" };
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
  const draft = draftsOf(task).find((other) => isSamePlace(other, place));
  place.end_line = draft?.end_line;
  const field = Object.assign(make("textarea", "", draft?.text), { rows: 1, placeholder: "What should change here?", ariaLabel: place.line ? `Your comment on line ${place.line}` : "Your comment on the file" });
  const box = make("div", "composer comment");
  const remove = make("button", "button quiet", "Remove");
  field.addEventListener("input", () => saveDraft(task, { ...place, text: field.value }));
  remove.addEventListener("click", () => {
    saveDraft(task, place);
    box.remove();
    button.focus();
  });
  box.append(field);
  if (place.line) {
    const end = Object.assign(make("input", "end"), { type: "number", min: place.line, value: place.end_line ?? "", placeholder: "to line", ariaLabel: "The last line of the range" });
    end.addEventListener("input", () => {
      place.end_line = end.valueAsNumber > Number(place.line) ? end.valueAsNumber : undefined;
      saveDraft(task, { ...place, text: field.value });
    });
    box.append(end);
  }
  box.append(remove);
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

/** @type {HTMLElement | undefined} The line that was clicked last, where a range would start. */
let anchor;

on("click", "[data-decidable] [data-line]", (button, event) => {
  const [from, to] = [anchor ?? button, button].map(placeOf);
  const isRange = event.shiftKey && from?.file === to?.file && from?.removed === to?.removed && from?.line && Number(to?.line) > from.line;
  if (!isRange || !anchor) anchor = button;
  const field = openComment(anchor);
  const end = field.nextElementSibling;
  if (isRange && end instanceof HTMLInputElement) {
    end.value = String(to?.line);
    end.dispatchEvent(new Event("input"));
  }
  field.focus();
  // The buttons that approve and send back lie over the bottom of the page.
  field.parentElement?.scrollIntoView({ block: "nearest" });
});

on("keydown", "[data-line]", (button, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = all("[data-line]");
  buttons[buttons.indexOf(button) + step]?.focus();
});
