// The files of a diff: which one is on the screen, and which have been marked as seen.

import { all, on } from "./dom.js";
import { workOf } from "./drafts.js";

/**
 * The version at which each of a task's files was marked.
 * @param {Element} element
 * @returns {Record<string, string | undefined>}
 */
function seenOf(element) {
  return JSON.parse(localStorage.getItem(`seen ${workOf(element).task}`) ?? "{}");
}

export function showSeen() {
  const [diff] = all("#diff");
  if (!diff) return;
  const seen = seenOf(diff);
  for (const box of all("[data-seen]")) Object.assign(box, { checked: seen[box.dataset.seen ?? ""] === box.dataset.version });
  for (const link of all(".files a")) link.classList.toggle("seen", seen[link.firstChild?.textContent ?? ""] === link.dataset.version);
}

function showCurrentFile() {
  const [bar] = all("#current-file");
  if (!bar) return;
  const top = all("#bar")[0]?.getBoundingClientRect().bottom ?? 0;
  const { left, width } = bar.parentElement?.getBoundingClientRect() ?? { left: 0, width: 0 };
  const below = document.elementsFromPoint(left + width / 2, top + 1).find((found) => found.matches(".chunk > *, .chunk"));
  let known = below;
  while (known && !known.id.startsWith("row-") && !known.matches(".chunk")) known = known.previousElementSibling ?? known.parentElement ?? undefined;
  const row = Number(known?.id.replace("row-", "") || known?.getAttribute("data-from"));
  const links = all(".files a");
  const current = known && links.findLast((link) => Number(link.getAttribute("href")?.replace("#row-", "")) <= row);
  bar.hidden = !current;
  bar.textContent = current?.firstChild?.textContent ?? "";
  links.forEach((link) => (link.ariaCurrent = link === current ? "true" : null));
}

on("change", "[data-seen]", (box) => {
  const version = box.matches(":checked") ? box.dataset.version : undefined;
  localStorage.setItem(`seen ${workOf(box).task}`, JSON.stringify({ ...seenOf(box), [box.dataset.seen ?? ""]: version }));
  showSeen();
});

document.addEventListener("opened", showSeen);
addEventListener("scroll", showCurrentFile, { passive: true });
