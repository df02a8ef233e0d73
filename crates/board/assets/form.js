// The form of a new task, a draft or a schedule.

import { NoAnswer, leave, press, send } from "./actions.js";
import { all, on } from "./dom.js";
import { refresh } from "./live.js";
import { forget, savedFields } from "./typed.js";

const ATTACHMENT_BYTES = 10 << 20;
/** A browser cannot choose files again after a reload, so their names are kept to ask for them. */
const CHOSEN_FILES = `files ${location.pathname}`;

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
 * A field's value, or null if it was not edited.
 * @param {FormData} fields
 * @param {string} name
 */
function editOf(fields, name) {
  return touched.has(name) && fields.get(name) !== original.get(name) ? String(fields.get(name)) : null;
}

/**
 * A field's number, or null if it was not edited or is empty.
 * @param {FormData} fields
 * @param {string} name
 */
function numberIn(fields, name) {
  const text = editOf(fields, name)?.trim().replace(/^\$|%$/g, "");
  if (text && !Number.isFinite(Number(text))) throw new Error(`“${text}” is not a number.`);
  return text ? Number(text) : null;
}

/** @param {FormData} fields */
function goalChangesOf(fields) {
  const [target, weekly, open] = ["target", "weekly", "open"].map((name) => numberIn(fields, name));
  return {
    metric: editOf(fields, "metric")?.trim(),
    target,
    no_target: editOf(fields, "target")?.trim() === "",
    weekly_budget_micro_usd: weekly && Math.round(weekly * 1e6),
    max_open: open,
  };
}

/**
 * The fields that were edited. The others are left out, because they may have been changed
 * elsewhere since the form was loaded.
 * @param {HTMLFormElement} form
 */
async function changesOf(form) {
  const fields = new FormData(form);
  const edited = (/** @type {string} */ name) => editOf(fields, name);
  const repos = reposOf(fields);
  const hasOwnRepos = !form.dataset.edits || ((touched.has("repo") || touched.has("path")) && repos.join() !== reposOf(original).join());
  if (hasOwnRepos && repos.length === 0) throw new Error("Choose a repository, or give its path.");
  const command = edited("check")?.trim();
  const picker = form.elements.namedItem("attachments");
  const files = picker instanceof HTMLInputElement ? [...(picker.files ?? [])] : [];
  const [dollars, tokens, minutes] = ["budget", "tokens", "minutes"].map((name) => numberIn(fields, name));
  if ([dollars, tokens, minutes].some((amount) => (amount ?? 1) <= 0)) throw new Error("Give each limit as a number over 0, such as 2.50.");
  return {
    prompt: edited("prompt"),
    title: edited("title")?.trim() || null,
    bases: edited("base")?.split(" ").filter(Boolean) ?? [],
    detach: fields.getAll("detach"),
    repos: hasOwnRepos ? repos : [],
    flow: edited("flow") || null,
    flags: {
      agent: edited("agent") || null,
      on: edited("on") || null,
      land: edited("land") || null,
      check: command === "" ? "usual" : command && { command },
      budget: {
        micro_usd: dollars && Math.round(dollars * 1e6),
        tokens: tokens && Math.round(tokens),
        time: minutes && { secs: Math.ceil(minutes * 60), nanos: 0 },
      },
    },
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
 * Returns the page to go to, and the warnings to show there.
 * @param {HTMLFormElement} form
 * @param {string | null} verb The name of the button that was pressed.
 * @returns {Promise<[string, string[]]>}
 */
async function submit(form, verb) {
  const task = { ...(await changesOf(form)), paused: verb === "paused" };
  const fields = new FormData(form);
  const { edits } = form.dataset;
  if (fields.has("cron")) {
    const zone = String(fields.get("zone")).trim() || Intl.DateTimeFormat().resolvedOptions().timeZone;
    const schedule = { cron: String(fields.get("cron")).trim(), zone, task };
    const { warnings } = await (edits ? send(`/v1/${edits}`, { ...schedule, goal: goalChangesOf(fields) }, { method: "PATCH" }) : add("/v1/schedules", schedule));
    return ["/schedules", warnings];
  }
  if (edits) return [`/${edits}`, (await send(`/v1/${edits}`, task, { method: "PATCH" })).warnings];
  const { tasks, warnings } = await (verb === "lead" ? add("/v1/leads", { task }) : add("/v1/tasks", task));
  return [task.paused ? "/#group-drafts" : `/tasks/${tasks[0].id}`, warnings];
}

/**
 * The daemon's errors name the CLI's flags. What is in backticks is a command, and stays.
 * @param {string} message
 * @param {HTMLElement} form
 */
function withFieldNames(message, form) {
  const labels = new Map(JSON.parse(form.dataset.fields ?? "[]"));
  return message.replace(/`[^`]*`|--[a-z-]+/g, (found) => (labels.has(found) ? `“${labels.get(found)}”` : found));
}

on("submit", "#task-form", (form, event) => {
  event.preventDefault();
  const button = event.submitter;
  if (!(form instanceof HTMLFormElement) || !button || form.querySelector("[aria-busy]")) return;
  const go = async () => {
    const [next, warnings] = await submit(form, button.getAttribute("name")).catch((error) => {
      if (!(error instanceof NoAnswer)) uploads.clear();
      throw error;
    });
    savedFields(form).forEach(forget);
    sessionStorage.removeItem(CHOSEN_FILES);
    leave(next, warnings);
    // The button stays busy until the page is gone.
    await new Promise(() => {});
  };
  press(button, go, (message) => {
    all("#form-error").forEach((error) => Object.assign(error, { hidden: false, textContent: withFieldNames(message, form) }));
  });
});

on("click", "[data-discard]", () => {
  if (touched.has("prompt") && !confirm("Discard what you have written?")) return;
  savedFields().forEach(forget);
  sessionStorage.removeItem(CHOSEN_FILES);
  leave("/");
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

on("change", "[name=attachments]", (picker) => {
  const files = picker instanceof HTMLInputElement ? [...(picker.files ?? [])] : [];
  sessionStorage.setItem(CHOSEN_FILES, files.map((file) => file.name).join(", "));
});

on("click", "#clear-files", () => {
  all("[name=attachments]").forEach((picker) => Object.assign(picker, { value: "" }));
  sessionStorage.removeItem(CHOSEN_FILES);
});

on("change", "#repos", (repos) => {
  const form = repos.closest("form");
  if (form) offerFlows(form);
});

document.addEventListener("opened", () => {
  const form = document.getElementById("task-form");
  if (!(form instanceof HTMLFormElement)) return;
  const lost = sessionStorage.getItem(CHOSEN_FILES);
  if (lost) all("#form-error").forEach((error) => Object.assign(error, { hidden: false, textContent: `Attach these files again: ${lost}.` }));
  original = new FormData(form);
  if (location.search) offerFlows(form);
});
