// Requests to the API, and the buttons that carry one.

import { on, tell } from "./dom.js";
import { refresh } from "./live.js";
import { fetchWithToken } from "./token.js";

/** How often a request is sent while the daemon is away. It has an id, and so never acts twice. */
const ATTEMPTS = 6;

/** The daemon may have done what was asked, and gone before it could say so. */
export class NoAnswer extends Error {}

/** @type {{ request: string, id: string } | null} The latest request, until it has an answer. */
let unanswered = null;

/**
 * Returns the answer, or throws an error whose message is fit to show. A request that got no answer
 * and is made again keeps its id.
 * @param {string} route
 * @param {object} body A file goes as it is, and anything else as JSON.
 * @param {{ method?: string, attempts?: number }} options
 * @returns {Promise<any>}
 */
export async function send(route, body, { method = "POST", attempts = ATTEMPTS } = {}) {
  const isFile = body instanceof File;
  const request = JSON.stringify([method, route, body]);
  const id = unanswered?.request === request ? unanswered.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { "content-type": isFile ? "application/octet-stream" : "application/json", "idempotency-key": id };
  unanswered = null;
  for (let attempt = 0; attempt < attempts; attempt++) {
    if (attempt > 0) await new Promise((go) => setTimeout(go, 300 * attempt));
    const answer = await fetchWithToken(route, { method, headers, body: isFile ? body : JSON.stringify(body) })
      .then((response) => response.json())
      .catch(() => undefined);
    if (answer?.error) throw new Error(`${sentence(answer.error.message)} ${sentence(answer.error.remedy)}`);
    if (answer !== undefined) return answer;
  }
  if (!isFile) unanswered = { request, id };
  throw new NoAnswer("The daemon does not answer. `inspan daemon start` starts it.");
}

/** @param {string} words */
function sentence(words) {
  return `${words.replace(/^(?!inspan)\w/, (first) => first.toUpperCase()).replace(/\.$/, "")}.`;
}

/**
 * Does one thing at a time for a button, and shows what goes wrong.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} work
 * @param {(message: string) => void} complain
 */
export async function press(button, work, complain = tell) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    complain(error instanceof Error ? error.message : String(error));
  }
  await refresh();
  button.ariaBusy = null;
}

/** @param {HTMLElement} element */
function fieldOf(element) {
  return element.closest("[data-scope]")?.querySelector("textarea");
}

on("click", "[data-post]", (button, event) => {
  // After a click, typing must not press it again.
  if (event.detail > 0) button.blur();
  const { post = "", body = "", text, needsText, confirm: question } = button.dataset;
  const field = text ? fieldOf(button) : null;
  if (needsText !== undefined && !field?.value.trim()) return field?.focus();
  if (question && !confirm(question)) return;
  const words = text && field?.value.trim() ? { [text]: field.value } : {};
  return press(button, async () => {
    await send(post, { ...JSON.parse(body), ...words });
    if (field) field.value = "";
  });
});

on("click", "[data-reveal]", (button) => {
  button.closest("[data-scope]")?.toggleAttribute("data-open");
  fieldOf(button)?.focus();
});
