// Comments that have not been sent. They are kept by task, for every page and tab that can send them.

/** @typedef {{ file: string, line: number, removed: boolean, text: string }} Comment */
/** @typedef {Comment & { commit: string }} Draft */
/** @typedef {{ task: number, commit: string }} Work */

/**
 * The work that an element is about.
 * @param {Element} element
 * @returns {Work}
 */
export function workOf(element) {
  const scope = element.closest("[data-decides]");
  return { task: Number(scope?.getAttribute("data-decides")), commit: scope?.getAttribute("data-commit") ?? "" };
}

/**
 * On whichever commit they were written.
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
 * An empty one takes the comment at its place back.
 * @param {number} task
 * @param {Draft} draft
 */
export function saveDraft(task, draft) {
  const others = draftsOf(task).filter((other) => !isSamePlace(draft, other));
  storeDrafts(task, draft.text.trim() ? [...others, draft] : others);
}
