// Fetches each chunk of the diff as it nears the screen. Approve is disabled while one is missing.

import { all, notify } from "./dom.js";
import { showSeen } from "./files.js";
import { mount } from "./live.js";
import { reopenComments } from "./review.js";
import { fetchWithToken } from "./token.js";

const RETRY = 1000;

/** @type {Map<HTMLElement, Promise<void>>} */
const loads = new Map();
/** @type {Set<HTMLElement>} The chunks that are still loading. */
const missing = new Set();

function showMovedNotice() {
  all("#moved").forEach((notice) => (notice.hidden = false));
}

function updateApprove() {
  for (const button of all("#approve")) {
    button.toggleAttribute("disabled", missing.size > 0);
    button.title = missing.size > 0 ? "Part of the diff has not been loaded." : "";
  }
}

/**
 * Retries until the chunk is loaded, or the diff has changed since the page was loaded.
 * @param {HTMLElement} chunk
 */
async function fill(chunk) {
  const url = `${all("#diff")[0]?.dataset.rows}&from=${chunk.dataset.from}`;
  missing.add(chunk);
  updateApprove();
  while (!chunk.hasChildNodes()) {
    const answer = await fetchWithToken(url).then((response) => response.json()).catch(() => undefined);
    if (typeof answer === "string") {
      // The daemon rendered this HTML and escaped its content.
      chunk.innerHTML = answer;
      break;
    }
    if (answer?.error?.code === "conflict") {
      chunk.dataset.fault = "These changes cannot be shown, as the work has moved. Load the page again.";
      return showMovedNotice();
    }
    if (!chunk.dataset.fault) notify("Part of the diff could not be loaded. Approve is off until it is.");
    chunk.dataset.fault = "These changes could not be loaded. Trying again…";
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
  missing.delete(chunk);
  updateApprove();
  reopenComments(chunk);
  showSeen();
}

/** @param {HTMLElement} chunk */
function load(chunk) {
  if (!loads.has(chunk)) loads.set(chunk, fill(chunk));
  return loads.get(chunk);
}

async function goToRow() {
  const row = Number(/^#row-(\d+)$/.exec(location.hash)?.[1]);
  const chunk = all(".chunk")[Math.floor(row / Number(all("#diff")[0]?.dataset.chunk))];
  if (!chunk) return;
  await load(chunk);
  document.getElementById(`row-${row}`)?.scrollIntoView();
}

mount("#diff", () => {
  const near = new IntersectionObserver(
    (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && target instanceof HTMLElement && load(target)),
    { rootMargin: "1500px" },
  );
  all(".chunk").forEach((chunk) => near.observe(chunk));
  return () => near.disconnect();
});
addEventListener("hashchange", goToRow);
document.addEventListener("opened", goToRow);

document.addEventListener("refreshed", () => {
  const [review, diff] = all("#review, #diff");
  if (!review || !diff) return;
  // A diff that was loaded while the agent worked has no buttons, even if its commit is the same.
  const lacksButtons = "decidable" in review.dataset && !("offered" in diff.dataset) && !diff.dataset.commit;
  if (lacksButtons) location.reload();
  else if (review.dataset.heads !== diff.dataset.heads) showMovedNotice();
});
