// A conversation, or a check's output, as it happens.

import { make } from "./dom.js";
import { mount } from "./live.js";
import { follow } from "./stream.js";

/** @typedef {{ kind: string, tone: string, text: string }} Piece */

/** The most bytes of a log that "Show earlier" will ask for. `inspan log` has the rest. */
const LONGEST_TAIL = 16 << 20;
/** More lines than this of a message or a tool's result are folded. */
const LINES_SHOWN = 6;
/** Output is added to the last element until it is this long. */
const BLOCK_LENGTH = 4000;

class View {
  /**
   * @param {HTMLElement} element
   * @param {number} tail
   * @param {() => void} showEarlier
   */
  constructor(element, tail, showEarlier) {
    this.element = element;
    this.showEarlier = tail < LONGEST_TAIL ? showEarlier : null;
    /** The oldest text goes once there is more than this, on the screen or on its way there. */
    this.room = 2 * tail;
    /** @type {Piece[]} */
    this.due = [];
    this.dueLength = 0;
    this.length = 0;
    this.frame = 0;
  }

  clear() {
    this.element.replaceChildren();
    [this.due, this.dueLength, this.length] = [[], 0, 0];
  }

  /** @param {Piece} piece */
  add(piece) {
    this.due.push(piece);
    this.dueLength += piece.text.length;
    while (this.dueLength > this.room && this.due.length > 1) this.dueLength -= this.due.shift()?.text.length ?? 0;
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { element } = this;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 48;
    this.due.forEach((piece) => this.place(piece));
    [this.length, this.due, this.dueLength, this.frame] = [this.length + this.dueLength, [], 0, 0];
    while (this.length > this.room && element.firstChild) {
      this.length -= element.firstChild.textContent?.length ?? 0;
      element.firstChild.remove();
    }
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }

  /** @param {Piece} piece */
  place({ kind, tone, text }) {
    const last = this.element.lastElementChild;
    if (kind === "text") this.element.querySelectorAll(".delta").forEach((delta) => delta.remove());
    if (kind === "skipped" && this.showEarlier) {
      const button = make("button", "button quiet", "Show earlier output");
      button.addEventListener("click", this.showEarlier);
      this.element.append(button);
    } else if (last?.classList.contains(kind) && goesOn(kind, last.textContent ?? "")) {
      last.append(text);
    } else {
      const piece = make("div", `piece ${kind} ${tone}`, text);
      if (kind === "message" || kind === "tool_result") fold(piece, text);
      this.element.append(piece);
    }
  }
}

/**
 * Whether a piece of this kind continues the one before it.
 * @param {string} kind
 * @param {string} before
 */
function goesOn(kind, before) {
  return kind === "delta" || (kind === "output" && before.length < (before.endsWith("\n") ? 1 : 20) * BLOCK_LENGTH);
}

/**
 * @param {HTMLElement} piece
 * @param {string} text
 */
function fold(piece, text) {
  const lines = text.split("\n");
  if (lines.length <= LINES_SHOWN + 2) return;
  const rest = make("details", "", lines.slice(LINES_SHOWN).join("\n"));
  rest.prepend(make("summary", "", `${lines.length - LINES_SHOWN} more lines`));
  piece.replaceChildren(lines.slice(0, LINES_SHOWN).join("\n"), rest);
}

mount("[data-log]", (element) => {
  let stop = () => {};
  const open = () => {
    const tail = Number(element.dataset.tail);
    const view = new View(element, tail, () => {
      element.dataset.tail = String(4 * tail);
      open();
    });
    stop();
    stop = follow(`${element.dataset.log}&tail=${tail}`, {
      opened: () => view.clear(),
      item: (/** @type {Piece} */ piece) => view.add(piece),
    });
  };
  open();
  return () => stop();
});
