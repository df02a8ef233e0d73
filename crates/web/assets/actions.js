// Requests to the API, and the buttons that carry one.

import { on, tell } from "./dom.js";
import { refresh } from "./live.js";

/** How often a request is sent while the daemon is away. It has an id, and so never acts twice. */
const ATTEMPTS = 6;

/**
 * Returns the answer, or throws an error whose message is fit to show.
 * @param {string} route
 * @param {object} body A file goes as it is, and anything else as JSON.
 * @param {string} method
 * @returns {Promise<any>}
 */
export async function send(route, body, method = "POST") {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const request = {
    method,
    headers: { "content-type": body instanceof File ? "application/octet-stream" : "application/json", "idempotency-key": id },
    body: body instanceof File ? body : JSON.stringify(body),
  };
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const answer = await fetch(route, request).then((response) => response.json()).catch(() => undefined);
    if (answer?.error) throw new Error(`${sentence(answer.error.message)} ${sentence(answer.error.remedy)}`);
    if (answer !== undefined) return answer;
    await new Promise((go) => setTimeout(go, 300 * attempt));
  }
  throw new Error("The daemon does not answer. `inspan daemon start` starts it.");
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

on("click", "[data-post]", (button) => {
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
