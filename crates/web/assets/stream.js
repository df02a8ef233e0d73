// The daemon's streams, across its restarts.

const [FIRST_RETRY, LAST_RETRY] = [250, 5000];

/**
 * Follows a stream until it ends, or until the function that this returns is called.
 * @template Item
 * @param {string} url
 * @param {{ item: (item: Item) => void, opened?: () => void, lost?: () => void }} handlers
 * @returns {() => void}
 */
export function follow(url, handlers) {
  /** @type {EventSource | undefined} */
  let source;
  let [timer, wait] = [0, FIRST_RETRY];
  const stop = () => {
    clearTimeout(timer);
    source?.close();
  };
  const connect = () => {
    source = new EventSource(url);
    source.onmessage = (event) => {
      wait = FIRST_RETRY;
      handlers.item(JSON.parse(event.data));
    };
    source.onopen = () => handlers.opened?.();
    source.addEventListener("end", stop);
    // A browser would give up for good on a proxy's error page.
    source.onerror = () => {
      stop();
      handlers.lost?.();
      timer = setTimeout(connect, wait);
      wait = Math.min(2 * wait, LAST_RETRY);
    };
  };
  connect();
  return stop;
}
