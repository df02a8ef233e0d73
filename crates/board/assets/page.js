// Loads a page's content. A navigation cannot carry the token, so it gets only an empty page.

import { all } from "./dom.js";
import { fetchWithToken } from "./token.js";

const RETRY = 1000;

async function fetchPage() {
  for (;;) {
    try {
      const response = await fetchWithToken(location.href);
      return new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      document.body.textContent = "inspan does not answer. This page reconnects when the daemon is back.";
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }
}

/** Returns whether the visitor is signed in. */
export async function openPage() {
  const page = await fetchPage();
  document.title = page.title;
  document.body.replaceChildren(...page.body.childNodes);
  all("[autofocus]")[0]?.focus();
  // The browser would do these itself, for content that came with the navigation.
  if (history.state?.scrollY) scrollTo(0, history.state.scrollY);
  else document.getElementById(location.hash.slice(1))?.scrollIntoView();
  addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
  return document.getElementById("main") !== null;
}
