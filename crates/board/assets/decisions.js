// Approving work and sending it back, from its diff or from its ask's card.

import { press, send } from "./actions.js";
import { afterReview } from "./brief.js";
import { all, make, on, notify } from "./dom.js";
import { draftsOf, saveDraft, storeDrafts, workOf } from "./drafts.js";
import { forget, removeSent, save, savedFields } from "./typed.js";

/** @param {HTMLElement} button */
function noteOf(button) {
  return savedFields(button.closest("#verdict, .ask") ?? button).find((field) => field.dataset.note);
}

/** @param {number} task */
function messageOf(task) {
  return savedFields().find((field) => field.dataset.message === String(task));
}

/**
 * @param {HTMLElement} button
  * @param {{ action: "approve" | "reject" } & Record<string, unknown>} decision
 * @param {string} then The page to go on to from the diff.
 */
function decide(button, decision, then) {
  const { task, commit } = workOf(button);
  const note = noteOf(button);
  const sent = note?.value ?? "";
  return press(button, async () => {
    await send("/v1/actions", { ...decision, commit });
    storeDrafts(task, []);
    if (note) removeSent(note, sent);
    const message = messageOf(task);
    if (message && decision.action === "approve") forget(message);
    if (button.closest("#diff")) location.assign(afterReview(then));
  });
}

/**
 * Describes a comment for the note. It was written on an earlier commit, so its line may have
 * moved.
 * @param {import("./drafts.js").Draft} draft
 */
function asText({ commit, file, line, end_line, removed, text }) {
  const commits = commit.split(",").map((id) => id.slice(0, 8)).join(", ") || "an earlier turn";
  const lines = (line ? `:${line}` : "") + (end_line ? `-${end_line}` : "");
  return `At ${commits}, ${file}${lines}${removed ? " (a removed line, numbered as in the base)" : ""}: ${text}`;
}

/** The comments that have no line in this diff, because they were written on another commit. */
function listOutdated() {
  const [list] = all("#outdated");
  if (!list) return;
  const { task, commit } = workOf(list);
  const rows = draftsOf(task).filter((draft) => draft.commit !== commit).map((draft) => {
    const row = make("p", "callout attention buttons", `Your comment goes with the note. ${asText(draft)}`);
    const remove = make("button", "button quiet", "Remove");
    remove.addEventListener("click", () => saveDraft(task, { ...draft, text: "" }));
    row.append(remove);
    return row;
  });
  list.replaceChildren(...rows);
}

["opened", "drafted"].forEach((type) => document.addEventListener(type, listOutdated));

function countComments() {
  for (const button of all("[data-send-back]")) {
    const count = draftsOf(workOf(button).task).length;
    button.textContent = count ? `Send back with ${count} comment${count > 1 ? "s" : ""}` : "Send back";
  }
}

["opened", "refreshed", "drafted"].forEach((type) => document.addEventListener(type, countComments));
addEventListener("storage", countComments);

on("click", "[data-approve]", (button) => {
  const { task } = workOf(button);
  const hasText = draftsOf(task).length > 0 || noteOf(button)?.value.trim();
  if (hasText && !confirm("Approve it? No agent will see what you have written.")) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  const field = messageOf(task);
  const message = field && field.value !== field.defaultValue ? field.value : undefined;
  decide(button, { action: "approve", tasks: [task], confirm: "verified" in button.dataset, message }, "/");
});

on("click", "[data-send-back]", (button) => {
  const { task, commit } = workOf(button);
  const field = noteOf(button);
  const drafts = draftsOf(task);
  const comments = drafts.filter((draft) => draft.commit === commit);
  const outdated = drafts.filter((draft) => draft.commit !== commit);
  if (field && outdated.length > 0) {
    field.value = [field.value, ...outdated.map(asText)].filter(Boolean).join("\n");
    save(field);
    storeDrafts(task, drafts.filter((draft) => draft.commit === commit));
    field.focus();
    return notify("Some comments were written on an earlier commit, and are now in the note. Check it, and send it back.");
  }
  if (comments.length > 0 || field?.value.trim()) {
    return decide(button, { action: "reject", task, note: field?.value, comments }, `/tasks/${task}`);
  }
  field?.focus();
  notify("Say what should change: in a note, or on a line.");
});
