// A stand-in for Telegram's Bot API, on loopback. The parameters of every request are checked against
// the published types, and what does not fit is kept in `state.violations`. It has the documented
// limits: 4,096 characters in a message, 64 bytes in a button's data, and a message a second.
//
// It prints its address. `POST /_` sets parts of its state and returns it, and `POST /_update` adds an
// update.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const TOKEN = "42:the-token";
const types = ["methods", "message", "markup"]
  .map((name) => readFileSync(new URL(`${name}.d.ts`, import.meta.resolve("@grammyjs/types")), "utf8"))
  .join("\n")
  .replace(/\/\*\*.*?\*\//gs, "");

const state = {
  /** The users who have opened a chat with the bot. */
  chats: [],
  messages: [],
  toasts: [],
  updates: [],
  /** How many of the next messages meet the rate limit, whenever they come. */
  floods: 0,
  violations: [],
};
const arrivals = new EventEmitter();
let lastUpdate = 0;
let lastSent = 0;
let blockedUntil = 0;

/** Checks `value` against the fields of the type whose declaration starts with `opening`. */
function check(opening, value) {
  const body = types.match(new RegExp(`${opening} \\{$(.*?)^ *\\}`, "ms"))[1];
  const fields = new Map([...body.matchAll(/^ +(\w+)(\??): (.*);$/gm)].map(([, name, optional, type]) => [name, { optional, type }]));
  for (const [name, { optional }] of fields) assert(optional || name in value, `${name} is missing`);
  for (const [name, given] of Object.entries(value)) {
    assert(fields.has(name), `there is no field ${name}`);
    assert(typeof given === "object" || fields.get(name).type.includes(typeof given), `${name} has the wrong type`);
  }
}

const refuse = (error_code, description, parameters) => ({ ok: false, error_code, description, parameters });

const methods = {
  getMe: () => ({ id: 42, is_bot: true, first_name: "inspan", username: "night_bot" }),

  async getUpdates({ offset = 0, timeout = 0 }) {
    state.updates = state.updates.filter((update) => update.update_id >= offset);
    if (state.updates.length === 0) {
      await once(arrivals, "update", { signal: AbortSignal.timeout(timeout * 1000) }).catch(() => {});
    }
    return state.updates;
  },

  getChat({ chat_id }) {
    if (!state.chats.includes(chat_id)) throw refuse(400, "Bad Request: chat not found");
    return { id: chat_id, type: "private" };
  },

  sendMessage(message) {
    assert(!message.parse_mode, "the text would be read as markup");
    assert(message.text.length >= 1 && message.text.length <= 4096, "the text is too long");
    check("interface LinkPreviewOptions", message.link_preview_options);
    const buttons = message.reply_markup?.inline_keyboard.flat() ?? [];
    assert(buttons.every((button) => button.text && Buffer.byteLength(button.callback_data) <= 64), "a button is too long");
    if (!state.chats.includes(message.chat_id)) throw refuse(400, "Bad Request: chat not found");
    assert(Date.now() >= blockedUntil, "it did not wait for retry_after");
    if (state.floods > 0 || Date.now() < lastSent + 900) {
      state.floods = Math.max(0, state.floods - 1);
      blockedUntil = Date.now() + 1900;
      throw refuse(429, "Too Many Requests: retry after 2", { retry_after: 2 });
    }
    lastSent = Date.now();
    const sent = { message_id: state.messages.length + 1, date: 1, chat: { id: message.chat_id, type: "private" }, text: message.text, reply_markup: message.reply_markup };
    state.messages.push(sent);
    return sent;
  },

  answerCallbackQuery({ text = "" }) {
    assert(text.length <= 200, "the toast is too long");
    return state.toasts.push(text) > 0;
  },
};

async function answer(path, body) {
  if (path === "/_") return Object.assign(state, body);
  if (path === "/_update") {
    state.updates.push({ update_id: ++lastUpdate, ...body });
    return arrivals.emit("update");
  }
  const [, bot, method] = path.split("/");
  if (bot !== `bot${TOKEN}`) return refuse(401, "Unauthorized");
  try {
    if (method !== "getMe") check(` ${method}\\(args\\??:`, body);
    return { ok: true, result: await methods[method](body) };
  } catch (error) {
    if (error.ok === false) return error;
    state.violations.push(`${method}: ${error.message}`);
    return refuse(400, "Bad Request");
  }
}

const server = createServer(async (request, response) => {
  const reply = await answer(request.url, JSON.parse(await text(request)));
  response.writeHead(reply.error_code ?? 200).end(JSON.stringify(reply));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
