// The token. It is kept in this origin's storage, which no other port of the host can read, and is
// sent only as a header of this page's own requests.

const KEY = "token";

/** Moves a token that the address came with into this tab's storage. */
export function keepToken() {
  const given = document.getElementById("token");
  if (given instanceof HTMLMetaElement) sessionStorage.setItem(KEY, given.content);
  given?.remove();
  const url = new URL(location.href);
  url.searchParams.delete("token");
  history.replaceState(history.state, "", url);
}

/**
 * Gives this tab's token to the other tabs, unless that would make them read-only.
 * @param {boolean} mayAct
 */
export function shareToken(mayAct) {
  const own = sessionStorage.getItem(KEY);
  if (!own || (!mayAct && localStorage.getItem(KEY))) return;
  localStorage.setItem(KEY, own);
  sessionStorage.removeItem(KEY);
}

/** Drops a token that was refused. Returns whether the other tabs' token is left to try. */
export function dropOwnToken() {
  const hadOwn = sessionStorage.getItem(KEY) !== null;
  sessionStorage.removeItem(KEY);
  return hadOwn && localStorage.getItem(KEY) !== null;
}

/**
 * @param {string} url
 * @param {RequestInit & { headers?: Record<string, string> }} request
 */
export function fetchWithToken(url, request = {}) {
  const authorization = `Bearer ${sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? ""}`;
  return fetch(url, { ...request, headers: { ...request.headers, authorization }, redirect: "error" });
}
