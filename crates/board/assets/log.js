// Streams a conversation or a check's output into the page.

import { make } from "./dom.js";
import { mount } from "./live.js";
import { follow } from "./stream.js";

/** @typedef {{ kind: string, tone: string, text: string, html?: string, call?: string, diff?: string, failure?: number }} Entry */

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
    /** The oldest text is dropped once more than this is shown or pending. */
    this.capacity = 2 * tail;
    /** @type {Entry[]} */
    this.pending = [];
    this.pendingLength = 0;
    this.length = 0;
    this.frame = 0;
    /** The first line of a script's output that reports a failure.
     * @type {HTMLElement | null} */
    this.failure = null;
  }

  clear() {
    this.failure = null;
    this.element.replaceChildren();
    this.pending = [];
    this.pendingLength = 0;
    this.length = 0;
  }

  /** @param {Entry} entry */
  add(entry) {
    this.pending.push(entry);
    this.pendingLength += entry.text.length;
    while (this.pendingLength > this.capacity && this.pending.length > 1) this.pendingLength -= this.pending.shift()?.text.length ?? 0;
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { element } = this;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 48;
    const hadFailure = this.failure !== null;
    this.pending.forEach((entry) => this.place(entry));
    this.length += this.pendingLength;
    this.pending = [];
    this.pendingLength = 0;
    this.frame = 0;
    while (this.length > this.capacity && element.firstChild) {
      this.length -= element.firstChild.textContent?.length ?? 0;
      element.firstChild.remove();
    }
    const opensAtFailure = !hadFailure && this.failure?.isConnected && document.querySelector("#outcome[data-failed]");
    if (opensAtFailure) element.scrollTop += (this.failure?.getBoundingClientRect().top ?? 0) - element.getBoundingClientRect().top - 24;
    else if (isAtEnd && !this.failure?.closest("#outcome[data-failed] + .log")) element.scrollTop = element.scrollHeight;
  }

  /** @param {Entry} entry */
  place({ kind, tone, text, html, call, diff, failure }) {
    const last = this.element.lastElementChild;
    if (kind === "text") this.element.querySelectorAll(".delta").forEach((delta) => delta.remove());
    if (kind === "skipped" && this.showEarlier) {
      const button = make("button", "button quiet", "Show earlier output");
      button.addEventListener("click", this.showEarlier);
      this.element.append(button);
    } else if (failure !== undefined && !this.failure) {
      const lines = text.split(/(?<=\n)/);
      this.place({ kind, tone, text: lines.slice(0, failure).join("") });
      this.failure = make("div", "piece output failure", lines.slice(failure).join(""));
      this.element.append(this.failure);
    } else if (last?.classList.contains(kind) && continuesLast(kind, last.textContent ?? "")) {
      last.append(text);
    } else {
      const entry = make("div", `piece ${kind} ${tone}`, text);
      if (kind === "message" || kind === "tool_result") fold(entry, text);
      // The daemon rendered this HTML and escaped its content.
      if (html) entry.innerHTML = html;
      if (diff) entry.append(edit(diff));
      if (call && kind === "tool_call") entry.dataset.call = call;
      const ownCall = call && kind === "tool_result" ? this.element.querySelector(`[data-call="${CSS.escape(call)}"]`) : null;
      if (ownCall) ownCall.after(entry);
      else this.element.append(entry);
    }
  }
}

/**
 * The lines that an edit removes and adds.
 * @param {string} diff
 */
function edit(diff) {
  const lines = diff.split(/(?<=\n)/);
  const tag = (/** @type {string} */ line) => (line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span");
  const block = Object.assign(make("details", "edit"), { open: lines.length <= 3 * LINES_SHOWN });
  block.append(make("summary", "", `${lines.length} lines of diff`), ...lines.map((line) => make(tag(line), "", line)));
  return block;
}

/**
 * Whether an entry of this kind continues the one before it.
 * @param {string} kind
 * @param {string} before
 */
function continuesLast(kind, before) {
  return kind === "delta" || (kind === "output" && before.length < (before.endsWith("\n") ? 1 : 20) * BLOCK_LENGTH);
}

/**
 * @param {HTMLElement} entry
 * @param {string} text
 */
function fold(entry, text) {
  const lines = text.split("\n");
  if (lines.length <= LINES_SHOWN + 2) return;
  const rest = make("details", "", lines.slice(LINES_SHOWN).join("\n"));
  rest.prepend(make("summary", "", `${lines.length - LINES_SHOWN} more lines`));
  entry.replaceChildren(lines.slice(0, LINES_SHOWN).join("\n"), rest);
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
      item: (/** @type {Entry} */ entry) => view.add(entry),
    });
  };
  open();
  return () => stop();
});

// An ask's detail opens at the line that matters.
mount("pre.detail mark", (line) => {
  line.parentElement?.scrollTo(0, line.offsetTop - 24);
  return () => {};
});
