// Opens the brief first after an absence, and leads back to it after each review.

import { all, on } from "./dom.js";

const SHOWN = "brief shown";
const RETURN = "return to the brief";
const HOUR = 3_600_000;

/**
 * Where to go once a review has ended.
 * @param {string} otherwise
 */
export function afterReview(otherwise) {
  return sessionStorage.getItem(RETURN) ?? otherwise;
}

on("click", "[data-from-brief]", () => sessionStorage.setItem(RETURN, location.pathname + location.search));

document.addEventListener("opened", () => {
  if (location.pathname === "/") sessionStorage.removeItem(RETURN);
  if (location.pathname === "/brief") localStorage.setItem(SHOWN, String(Date.now()));
  const isDue = Date.now() - Number(localStorage.getItem(SHOWN)) > HOUR;
  if (isDue && all("[data-after-absence]").length > 0) location.replace("/brief");
});
