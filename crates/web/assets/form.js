// The form of a new task, a draft or a schedule.

import { press, send } from "./actions.js";
import { all, on } from "./dom.js";
import { refresh } from "./live.js";

const ATTACHMENT_BYTES = 10 << 20;

/** @param {HTMLFormElement} form */
function reposOf(form) {
  return new FormData(form).getAll("repo").map((path) => String(path).trim()).filter(Boolean);
}

/** @param {File} file */
async function upload(file) {
  if (file.size > ATTACHMENT_BYTES) throw new Error(`${file.name} is over the limit of 10 MiB.`);
  return (await send(`/v1/uploads?name=${encodeURIComponent(file.name)}`, file)).path;
}

/**
 * Returns the page to go to.
 * @param {HTMLFormElement} form
 * @param {boolean} paused
 */
async function submit(form, paused) {
  const fields = new FormData(form);
  const text = (/** @type {string} */ name) => String(fields.get(name) ?? "").trim() || null;
  const files = fields.getAll("attachments").filter((file) => file instanceof File).filter((file) => file.name);
  const repos = reposOf(form);
  if (repos.length === 0) throw new Error("Choose a repository, or give its path.");
  // A check that was left as it was shown goes on following the config.
  const isAsShown = text("check") === form.querySelector("[name=check]")?.getAttribute("value");
  const check = text("check") ? { command: text("check") } : "usual";
  const prompt = form.querySelector("textarea");
  const task = {
    prompt: prompt?.value === prompt?.defaultValue ? null : prompt?.value,
    repos,
    flow: text("flow"),
    flags: { agent: text("agent"), on: text("on"), check: isAsShown ? null : check },
    attachments: await Promise.all(files.map(upload)),
    paused,
  };
  if (form.dataset.edits) {
    await send(`/v1/tasks/${form.dataset.edits}`, task, "PATCH");
    return `/tasks/${form.dataset.edits}`;
  }
  if (text("cron")) {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    await send("/v1/schedules", { cron: text("cron"), zone, task });
    return "/schedules";
  }
  const { id } = (await send("/v1/tasks", task)).tasks[0];
  return paused ? "/#group-drafts" : `/tasks/${id}`;
}

on("submit", "#task-form", (form, event) => {
  event.preventDefault();
  const button = event.submitter;
  if (!(form instanceof HTMLFormElement) || !button) return;
  const go = async () => {
    location.assign(await submit(form, button.hasAttribute("name")));
    // The button stays busy until the page is gone.
    await new Promise((shown) => addEventListener("pageshow", shown));
  };
  press(button, go, (message) => {
    all("#form-error").forEach((error) => Object.assign(error, { hidden: false, textContent: message }));
  });
});

// The flows on offer are those of the first repository.
on("change", "#repos", (repos) => {
  const form = repos.closest("form");
  history.replaceState(null, "", `?${new URLSearchParams({ repo: (form && reposOf(form)[0]) ?? "" })}`);
  refresh();
});
