// The form of a new task, a draft or a schedule.

import { NoAnswer, press, send } from "./actions.js";
import { all, on } from "./dom.js";
import { refresh } from "./live.js";

const ATTACHMENT_BYTES = 10 << 20;

/** The fields as they were first shown. */
let original = new FormData();
/** @type {Set<string>} The names of the fields that the person has used. */
const touched = new Set();
/** @type {Map<File, string>} Where each file was put, so that a repeated request is the same. */
const uploads = new Map();
/** @type {string | null} The last request to add something, if it got no answer. */
let unanswered = null;

/** @param {FormData} fields */
function reposOf(fields) {
  return [...fields.getAll("repo"), ...fields.getAll("path")].map((path) => String(path).trim()).filter(Boolean);
}

/** @param {File} file */
async function upload(file) {
  if (file.size > ATTACHMENT_BYTES) throw new Error(`${file.name} is over the limit of 10 MiB.`);
  if (!uploads.has(file)) uploads.set(file, (await send(`/v1/uploads?name=${encodeURIComponent(file.name)}`, file)).path);
  return uploads.get(file);
}

/**
 * The fields that were edited. The others are left out, because they may have been changed
 * elsewhere since the form was loaded.
 * @param {HTMLFormElement} form
 */
async function changesOf(form) {
  const fields = new FormData(form);
  const edited = (/** @type {string} */ name) =>
    touched.has(name) && fields.get(name) !== original.get(name) ? String(fields.get(name)) : null;
  const repos = reposOf(fields);
  const hasOwnRepos = !form.dataset.edits || ((touched.has("repo") || touched.has("path")) && repos.join() !== reposOf(original).join());
  if (hasOwnRepos && repos.length === 0) throw new Error("Choose a repository, or give its path.");
  const command = edited("check")?.trim();
  const picker = form.elements.namedItem("attachments");
  const files = picker instanceof HTMLInputElement ? [...(picker.files ?? [])] : [];
  return {
    prompt: edited("prompt"),
    repos: hasOwnRepos ? repos : [],
    flow: edited("flow") || null,
    flags: { agent: edited("agent") || null, on: edited("on") || null, check: command === "" ? "usual" : command && { command } },
    attachments: await Promise.all(files.map(upload)),
  };
}

/**
 * Repeating an unanswered request is safe. Sending a different one could add a duplicate, so that
 * needs a confirmation.
 * @param {string} route
 * @param {object} body
 */
async function add(route, body) {
  const request = JSON.stringify(body);
  const question = "The last try got no answer, and may have been added. You have changed the form since. Add this as well?";
  if (unanswered && unanswered !== request && !confirm(question)) throw new NoAnswer("Nothing more was added. The board shows whether the last try was.");
  unanswered = null;
  return send(route, body).catch((error) => {
    if (error instanceof NoAnswer) unanswered = request;
    throw error;
  });
}

/**
 * Returns the page to go to.
 * @param {HTMLFormElement} form
 * @param {boolean} paused
 */
async function submit(form, paused) {
  const task = { ...(await changesOf(form)), paused };
  if (form.dataset.edits) {
    await send(`/v1/tasks/${form.dataset.edits}`, task, { method: "PATCH" });
    return `/tasks/${form.dataset.edits}`;
  }
  const rule = new FormData(form).get("cron");
  if (rule !== null) {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    await add("/v1/schedules", { cron: String(rule).trim(), zone, task });
    return "/schedules";
  }
  const { id } = (await add("/v1/tasks", task)).tasks[0];
  return paused ? "/#group-drafts" : `/tasks/${id}`;
}

on("submit", "#task-form", (form, event) => {
  event.preventDefault();
  const button = event.submitter;
  if (!(form instanceof HTMLFormElement) || !button || form.querySelector("[aria-busy]")) return;
  const go = async () => {
    const next = await submit(form, button.hasAttribute("name")).catch((error) => {
      if (!(error instanceof NoAnswer)) uploads.clear();
      throw error;
    });
    touched.clear();
    // Back must not lead to a form that has been sent.
    location.replace(next);
    // The button stays busy until the page is gone.
    await new Promise(() => {});
  };
  press(button, go, (message) => {
    all("#form-error").forEach((error) => Object.assign(error, { hidden: false, textContent: message }));
  });
});

/**
 * The flows on offer are those of the first repository.
 * @param {HTMLFormElement} form
 */
function offerFlows(form) {
  const [repo] = reposOf(new FormData(form));
  history.replaceState(null, "", repo ? `?${new URLSearchParams({ repo })}` : location.pathname);
  refresh();
}

on("input", "#task-form [name]", (field) => {
  const name = field.getAttribute("name") ?? "";
  // A typed path replaces the repository that was ticked by default.
  if (name === "path" && !touched.has("repo") && !field.closest("[data-edits]")) {
    all("[name=repo]").forEach((box) => Object.assign(box, { checked: false }));
  }
  touched.add(name);
});

on("change", "#repos", (repos) => {
  const form = repos.closest("form");
  if (form) offerFlows(form);
});

document.addEventListener("opened", () => {
  const form = document.getElementById("task-form");
  if (!(form instanceof HTMLFormElement)) return;
  original = new FormData(form);
  if (location.search) offerFlows(form);
});

addEventListener("beforeunload", (event) => {
  if (touched.has("prompt")) event.preventDefault();
});
