// The token. It is kept in this origin's storage, which no other port of the host can read, and is
// sent only as a header of this page's own requests.

const KEY = "token";

/** Moves a token that the address came with into storage. */
export function keepToken() {
  const given = document.getElementById("token");
  if (given instanceof HTMLMetaElement) localStorage.setItem(KEY, given.content);
  given?.remove();
  const url = new URL(location.href);
  url.searchParams.delete("token");
  history.replaceState(history.state, "", url);
}

/**
 * @param {string} url
 * @param {RequestInit & { headers?: Record<string, string> }} request
 */
export function fetchWithToken(url, request = {}) {
  const authorization = `Bearer ${localStorage.getItem(KEY) ?? ""}`;
  return fetch(url, { ...request, headers: { ...request.headers, authorization }, redirect: "error" });
}
