// Unsent comments. They are stored by task, so that any page or tab can send them.

/** @typedef {{ file: string, line: number | null, end_line?: number, removed: boolean, text: string }} Comment */
/** @typedef {Comment & { commit: string }} Draft */
/** @typedef {{ task: number, commit: string }} Work */

/**
 * The task and commit that an element belongs to.
 * @param {Element} element
 * @returns {Work}
 */
export function workOf(element) {
  const scope = element.closest("[data-decides]");
  return { task: Number(scope?.getAttribute("data-decides")), commit: scope?.getAttribute("data-commit") ?? "" };
}

/**
 * A task's unsent comments, on all commits.
 * @param {number} task
 * @returns {Draft[]}
 */
export function draftsOf(task) {
  return JSON.parse(localStorage.getItem(`comments ${task}`) ?? "[]");
}

/**
 * @param {number} task
 * @param {Draft[]} drafts
 */
export function storeDrafts(task, drafts) {
  if (drafts.length > 0) localStorage.setItem(`comments ${task}`, JSON.stringify(drafts));
  else localStorage.removeItem(`comments ${task}`);
  document.dispatchEvent(new Event("drafted"));
}

/**
 * @param {Draft} draft
 * @param {Draft} other
 */
export function isSamePlace(draft, other) {
  return draft.commit === other.commit && draft.file === other.file && draft.line === other.line && draft.removed === other.removed;
}

/**
 * Saves a comment. An empty one deletes the comment on that line.
 * @param {number} task
 * @param {Draft} draft
 */
export function saveDraft(task, draft) {
  const others = draftsOf(task).filter((other) => !isSamePlace(draft, other));
  storeDrafts(task, draft.text.trim() ? [...others, draft] : others);
}
