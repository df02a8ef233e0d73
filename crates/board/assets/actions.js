// Sends API requests, and handles the buttons that carry one.

import { all, on, notify } from "./dom.js";
import { refresh } from "./live.js";
import { fetchWithToken } from "./token.js";
import { removeSent } from "./typed.js";

/** How many times a request is tried while the daemon is down. Its idempotency key keeps it from acting twice. */
const ATTEMPTS = 6;

/** The daemon did not answer, but may have carried out the request before it went down. */
export class NoAnswer extends Error {}

/** @type {{ request: string, id: string } | null} The latest request, until it has an answer. */
let unanswered = null;

/**
 * Returns the response, or throws an error whose message can be shown. Repeating an unanswered
 * request reuses its idempotency key.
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
    if (attempt > 0) await new Promise((resolve) => setTimeout(resolve, 300 * attempt));
    const answer = await fetchWithToken(route, { method, headers, body: isFile ? body : JSON.stringify(body) })
      .then((response) => response.json())
      .catch(() => undefined);
    if (answer?.error) throw new Error(`${sentence(answer.error.message)} ${sentence(answer.error.remedy)}`);
    if (answer !== undefined) return answer;
  }
  if (!isFile) unanswered = { request, id };
  throw new NoAnswer("The daemon does not answer. `inspan daemon start` starts it.");
}

/** @param {string} message */
function sentence(message) {
  return `${message.replace(/^(?!inspan)\w/, (first) => first.toUpperCase()).replace(/\.$/, "")}.`;
}

/**
 * Runs a button's work unless it is already busy, and shows any error.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} work
 * @param {(message: string) => void} showError
 */
export async function press(button, work, showError = notify) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    showError(error instanceof Error ? error.message : String(error));
  }
  await refresh();
  button.ariaBusy = null;
}

/** @param {HTMLElement} element */
function fieldOf(element) {
  const field = element.closest("[data-scope]")?.querySelector(".composer textarea");
  return field instanceof HTMLTextAreaElement ? field : null;
}

on("click", "[data-post]", (button, event) => {
  // After a mouse click, a later Space or Enter must not press the button again.
  if (event.detail > 0) button.blur();
  const { post = "", body = "", text, needsText, confirm: question } = button.dataset;
  const field = text ? fieldOf(button) : null;
  if (needsText !== undefined && !field?.value.trim()) return field?.focus();
  if (question && !confirm(question)) return;
  const value = field?.value ?? "";
  const typed = text && value.trim() ? { [text]: value } : {};
  return press(button, async () => {
    const answer = await send(post, { ...JSON.parse(body), ...typed });
    if (field) removeSent(field, value);
    if (post === "/v1/tasks") leave(`/tasks/${answer.tasks[0].id}`, answer.warnings);
    // The diff on the screen is not refreshed by itself.
    else if (button.closest("#diff")) location.reload();
  });
});

/**
 * Goes to another page, which shows the warnings.
 * @param {string} url
 * @param {string[]} warnings
 */
export function leave(url, warnings = []) {
  if (warnings.length > 0) sessionStorage.setItem("warnings", warnings.map(sentence).join(" "));
  // Back must not lead to a form that has been sent.
  location.replace(url);
}

document.addEventListener("opened", () => {
  const warnings = sessionStorage.getItem("warnings");
  sessionStorage.removeItem("warnings");
  if (warnings) notify(warnings);
});

on("click", "[data-resolve]", (button) => {
  const finding = Number(button.closest("[data-finding]")?.getAttribute("data-finding"));
  const reason = prompt("Why is it resolved?", "Fixed.");
  if (reason === null) return;
  return press(button, async () => {
    await send("/v1/actions", { action: "resolve", task: Number(button.dataset.resolve), finding, reason });
    if (button.closest("#diff")) location.reload();
  });
});

on("click", "[data-several]", (button) => button.closest(".ask")?.toggleAttribute("data-several-open"));

on("change", "[data-option]", (box) => {
  const field = fieldOf(box);
  const ticked = all("[data-option]:checked", box.closest(".ask") ?? box);
  if (field) field.value = ticked.map((option) => option.dataset.option).join(", ");
});

on("click", "[data-reveal]", (button) => {
  button.closest("[data-scope]")?.toggleAttribute("data-open");
  fieldOf(button)?.focus();
});
