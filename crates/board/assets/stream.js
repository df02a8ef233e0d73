// Follows the daemon's event streams, and reconnects when it restarts.

import { fetchWithToken } from "./token.js";

const MIN_RETRY_DELAY = 250;
const MAX_RETRY_DELAY = 5000;

/**
 * The events of a response. An `EventSource` would read them too, but cannot send the token.
 * @param {ReadableStream<Uint8Array<ArrayBuffer>>} body
 */
async function* eventsOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (unfinished + read.value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events) {
      const field = (/** @type {string} */ start) => event.split("\n").find((line) => line.startsWith(start))?.slice(start.length);
      yield { name: field("event: "), data: field("data: ") };
    }
  }
}

/**
 * Follows a stream until it ends, or until the function that this returns is called.
 * @template Item
 * @param {string} url
 * @param {{ item: (item: Item) => void, opened?: () => void, lost?: () => void }} handlers
 * @returns {() => void}
 */
export function follow(url, handlers) {
  const stopper = new AbortController();
  const { signal } = stopper;
  let wait = MIN_RETRY_DELAY;
  /** Returns whether the stream came to its end. */
  const read = async () => {
    const { ok, body } = await fetchWithToken(url, { signal });
    if (!ok || !body) return false;
    handlers.opened?.();
    for await (const { name, data } of eventsOf(body)) {
      if (name || signal.aborted) return name === "end";
      wait = MIN_RETRY_DELAY;
      if (data) handlers.item(JSON.parse(data));
    }
    return false;
  };
  const connect = async () => {
    const hasEnded = await read().catch(() => false);
    if (hasEnded || signal.aborted) return;
    handlers.lost?.();
    setTimeout(connect, wait);
    wait = Math.min(2 * wait, MAX_RETRY_DELAY);
  };
  connect();
  return () => stopper.abort();
}
