// An agent's terminal, painted from its host's screen.

import { send } from "./actions.js";
import { all, make, on, notify } from "./dom.js";
import { mount } from "./live.js";
import { follow } from "./stream.js";
import { save } from "./typed.js";

/** @typedef {number | { r: number, g: number, b: number } | null} Colour */
/**
 * @typedef {object} Stretch
 * @property {string} text
 * @property {Colour} foreground
 * @property {Colour} background
 * @property {boolean} bold
 * @property {boolean} faint
 * @property {boolean} italic
 * @property {boolean} underline
 * @property {boolean} inverse
 */
/** @typedef {{ lines: Stretch[][], scrollback?: string[], application_keys: boolean, bracketed_paste: boolean }} Cells */

const FOREGROUND = "#e4e4e0";
const BACKGROUND = "#15161a";
const NAMED = "2c2f35 f07a72 6fd39a e5c07b 82aaff c792ea 6cc9ec d5d5d0 8b8f98 ff958d 8fe3b3 ffd68f a5c1ff dcb0f5 95dcf5 ffffff".split(" ");
/** @type {Record<string, string | undefined>} */
const CURSOR_KEYS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
/** F1 to F12. */
const FUNCTION_KEYS = "OP OQ OR OS [15~ [17~ [18~ [19~ [20~ [21~ [23~ [24~".split(" ");
/**
 * Tab is not among them: it moves on, so that the keyboard is never trapped here.
 * @type {Record<string, string | undefined>}
 */
const KEYS = { Enter: "\r", Backspace: "\x7f", Escape: "\x1b", Delete: "\x1b[3~", PageUp: "\x1b[5~", PageDown: "\x1b[6~" };

/** @type {Cells | undefined} */
let screen;
let unsent = "";
/** Keys are sent one request at a time, to keep their order. Resolves to whether the last were accepted. */
let sending = Promise.resolve(true);

/** @param {Colour} colour */
function css(colour) {
  if (colour === null) return null;
  if (typeof colour === "object") return `rgb(${colour.r} ${colour.g} ${colour.b})`;
  if (colour < 16) return `#${NAMED[colour]}`;
  const cube = [36, 6, 1].map((size) => Math.floor((colour - 16) / size) % 6).map((step) => step && 55 + 40 * step);
  return `rgb(${(colour < 232 ? cube : Array(3).fill(8 + 10 * (colour - 232))).join(" ")})`;
}

/** @param {Stretch} stretch */
function paint(stretch) {
  const foreground = css(stretch.foreground) ?? FOREGROUND;
  const background = css(stretch.background) ?? BACKGROUND;
  const span = make("span", "", stretch.text);
  Object.assign(span.style, {
    color: stretch.inverse ? background : foreground,
    background: stretch.inverse ? foreground : background,
    fontWeight: stretch.bold ? "bold" : "",
    fontStyle: stretch.italic ? "italic" : "",
    opacity: stretch.faint ? "0.7" : "",
    textDecoration: stretch.underline ? "underline" : "",
  });
  return span;
}

/** Keys are never retried, because the daemon cannot detect a duplicate. */
async function sendKeys() {
  const data = unsent;
  unsent = "";
  try {
    await send(all("#terminal")[0]?.dataset.terminal ?? "", { data }, { attempts: 1 });
    return true;
  } catch (error) {
    notify(error instanceof Error ? error.message : String(error));
    return false;
  }
}

/**
 * Sends keys, and returns whether they were accepted.
 * @param {string} keys
 */
function type(keys) {
  if (!unsent) sending = sending.then(sendKeys);
  unsent += keys;
  return sending;
}

/**
 * Sends text as one block. Returns whether it was taken.
 * @param {string} text
 */
async function paste(text) {
  const keys = text.replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
  if (!keys) return false;
  if (screen?.bracketed_paste) return type(`\x1b[200~${keys}\x1b[201~`);
  const question = "This program takes each line break as Enter, and so may run each line. Send them?";
  return (!keys.includes("\r") || confirm(question)) && type(keys);
}

/** @param {KeyboardEvent} event */
function keysOf({ key, shiftKey, ctrlKey, altKey, metaKey }) {
  // Leave the browser its keys for copying and pasting.
  if (metaKey || (ctrlKey && (key === "v" || !getSelection()?.isCollapsed))) return undefined;
  const modifiers = Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  if (CURSOR_KEYS[key] && modifiers) return `\x1b[1;${modifiers + 1}${CURSOR_KEYS[key]}`;
  if (CURSOR_KEYS[key]) return `\x1b${screen?.application_keys ? "O" : "["}${CURSOR_KEYS[key]}`;
  const functionKey = key.startsWith("F") && FUNCTION_KEYS[Number(key.slice(1)) - 1];
  if (functionKey) return `\x1b${functionKey}`;
  if ([...key].length > 1) return KEYS[key];
  if (ctrlKey && !altKey) return /^[a-z]$/.test(key) ? String.fromCharCode(key.charCodeAt(0) - 96) : undefined;
  // With anything but a letter, Alt may be how the keyboard's layout makes that character.
  return altKey && !ctrlKey && /^[a-z]$/i.test(key) ? `\x1b${key}` : key;
}

mount("[data-terminal]", (terminal) =>
  follow(terminal.dataset.terminal ?? "", {
    item: (/** @type {Cells} */ cells) => {
      screen = cells;
      const used = cells.lines.findLastIndex((line) => line.some((stretch) => stretch.text.trim() || stretch.inverse)) + 1;
      const isAtEnd = terminal.scrollHeight - terminal.scrollTop - terminal.clientHeight < 8;
      const earlier = (cells.scrollback ?? []).map((line) => `${line}\n`).join("");
      terminal.replaceChildren(earlier, ...cells.lines.slice(0, used).flatMap((line) => [...line.map(paint), "\n"]));
      if (isAtEnd) terminal.scrollTop = terminal.scrollHeight;
    },
  }),
);

on("keydown", "[data-types]", (_, event) => {
  const keys = keysOf(event);
  if (!keys) return;
  event.preventDefault();
  type(keys);
});

on("paste", "[data-types]", (_, event) => paste(event.clipboardData?.getData("text") ?? ""));

on("click", "[data-keys]", (button) => {
  type(JSON.parse(button.dataset.keys ?? '""'));
  // What is typed next is for the terminal, and must not press the button again.
  all("#terminal")[0]?.focus({ preventScroll: true });
});

on("click", "#type", async (button) => {
  const field = button.parentElement?.querySelector("textarea");
  field?.focus();
  if (!field?.value || button.ariaBusy) return;
  button.ariaBusy = "true";
  const text = field.value;
  // One line is typed, since a menu takes a key and ignores a paste.
  const isTaken = await (/[\n\t]/.test(text) ? paste(text) : type(text));
  if (isTaken && field.value.startsWith(text)) field.value = field.value.slice(text.length);
  save(field);
  button.ariaBusy = null;
});
