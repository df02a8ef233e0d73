// The diff: its chunks as they are needed, comments on its lines, and the decision.

import { press, send } from "./actions.js";
import { all, make, on, tell } from "./dom.js";
import { mount } from "./live.js";

/** @typedef {{ file: string, line: number, text: string }} Comment */

const diff = all("#diff")[0];
const task = Number(all("[data-task]")[0]?.dataset.task);
/** Comments outlast a reload, for as long as the diff is the same. */
const key = `comments ${diff?.dataset.rows}`;
/** @type {Record<string, Comment | undefined>} By the id of their row. */
const comments = JSON.parse(sessionStorage.getItem(key) ?? "{}");
/** @type {Map<HTMLElement, Promise<void>>} */
const loads = new Map();

function written() {
  return Object.values(comments).filter((comment) => comment?.text.trim());
}

function sayMoved() {
  all("#moved").forEach((notice) => (notice.hidden = false));
}

/** Stores the comments, and counts them on the button. */
function keep() {
  sessionStorage.setItem(key, JSON.stringify(comments));
  const count = written().length;
  const label = count ? `Send back with ${count} comment${count > 1 ? "s" : ""}` : "Send back";
  all("#reject").forEach((button) => (button.textContent = label));
}

/**
 * Opens the comment on a row, and returns its field.
 * @param {HTMLElement} row
 */
function comment(row) {
  const { file = "", line } = all("[data-line]", row)[0]?.dataset ?? {};
  const own = (comments[row.id] ??= { file, line: Number(line), text: "" });
  const open = row.nextElementSibling?.querySelector(":scope.comment textarea");
  if (open instanceof HTMLTextAreaElement) return open;
  const field = Object.assign(make("textarea", "", own.text), { rows: 1, placeholder: "What should change here?", ariaLabel: `Your comment on line ${line}` });
  const [box, remove] = [make("div", "composer comment"), make("button", "button quiet", "Remove")];
  field.addEventListener("input", () => {
    own.text = field.value;
    keep();
  });
  remove.addEventListener("click", () => {
    delete comments[row.id];
    box.remove();
    all("[data-line]", row)[0]?.focus();
    keep();
  });
  box.append(field, remove);
  row.after(box);
  return field;
}

/** @param {HTMLElement} chunk */
async function fill(chunk) {
  if (!chunk.hasChildNodes()) {
    const answer = await (await fetch(`${diff?.dataset.rows}&from=${chunk.dataset.from}`)).json();
    if (answer.error) return sayMoved();
    // The daemon made it, with all that is in it escaped.
    chunk.innerHTML = answer;
  }
  all(".line", chunk).filter((row) => comments[row.id]).forEach(comment);
}

/** @param {HTMLElement} chunk */
function load(chunk) {
  if (!loads.has(chunk)) loads.set(chunk, fill(chunk).catch(() => void loads.delete(chunk)));
  return loads.get(chunk);
}

async function goToRow() {
  const row = Number(/^#row-(\d+)$/.exec(location.hash)?.[1]);
  const chunk = all(".chunk")[Math.floor(row / Number(diff?.dataset.chunk))];
  if (!chunk) return;
  await load(chunk);
  document.getElementById(`row-${row}`)?.scrollIntoView();
}

/**
 * @param {HTMLElement} button
 * @param {object} decision
 * @param {string} then The page to go on to.
 */
function decide(button, decision, then) {
  return press(button, async () => {
    await send("/v1/actions", { ...decision, commit: diff?.dataset.commit });
    sessionStorage.removeItem(key);
    location.assign(then);
  });
}

mount("#diff", () => {
  const near = new IntersectionObserver(
    (entries) => entries.forEach((it) => it.isIntersecting && it.target instanceof HTMLElement && load(it.target)),
    { rootMargin: "1500px" },
  );
  all(".chunk").forEach((chunk) => near.observe(chunk));
  keep();
  return () => near.disconnect();
});
addEventListener("hashchange", goToRow);
goToRow();

document.addEventListener("refreshed", () => {
  if (all("#review")[0]?.dataset.heads !== diff?.dataset.heads) sayMoved();
});

on("click", "[data-decidable] [data-line]", (button) => button.parentElement && comment(button.parentElement).focus());

on("keydown", "[data-line]", (button, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = all("[data-line]");
  buttons[buttons.indexOf(button) + step]?.focus();
});

const note = () => document.getElementById("verdict")?.querySelector("textarea");

on("click", "#approve", (button) => {
  const hasWords = written().length > 0 || note()?.value.trim();
  if (hasWords && !confirm("Approve it? No agent will see what you have written.")) return;
  decide(button, { action: "approve", tasks: [task] }, "/");
});

on("click", "#reject", (button) => {
  if (written().length > 0 || note()?.value.trim()) {
    return decide(button, { action: "reject", task, note: note()?.value, comments: written() }, `/tasks/${task}`);
  }
  note()?.focus();
  tell("Say what should change: in a note, or on a line.");
});
