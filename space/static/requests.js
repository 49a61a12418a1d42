// Asking the server, and saying why when that fails.
const PATIENCE = 20_000; // milliseconds

/** Its message is a key of `notices` in words.yaml. */
export class Notice extends Error {}

/** The server's own refusal, if `text` is one. A host answers 502 to 504 for a server that is restarting. */
export function refusal(status, text) {
  if (status === 400 && text.startsWith('{"notice"')) return new Notice(JSON.parse(text).notice);
  return new Notice([0, 502, 503, 504].includes(status) ? "offline" : "failed");
}

export async function fetched(route, options) {
  let response, body;
  try {
    response = await fetch(route, { ...options, signal: AbortSignal.timeout(PATIENCE) });
    body = await response.blob();
  } catch {
    throw new Notice("offline");
  }
  if (!response.ok) throw refusal(response.status, await body.text());
  return body;
}

export async function post(route, body, headers = { "content-type": "application/json" }) {
  return JSON.parse(await (await fetched(route, { method: "POST", body, headers })).text());
}

/** Show a notice in a tab, or with none, clear it. */
export function tell(panel, notice) {
  if (notice && !(notice instanceof Notice)) throw notice;
  const words = notice && document.getElementById(`notice-${notice.message}`).content.cloneNode(true);
  panel.querySelector(".vt-alert").replaceChildren(words ?? "");
}
