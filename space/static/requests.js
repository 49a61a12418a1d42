// Asking the server, and saying why when that fails.
const TIMEOUT = 20_000; // milliseconds
const PAUSE = 200; // between tries

/** Its message is a key of `notices` in words.yaml. The detail is the server's own, in English. */
export class Notice extends Error {
  constructor(key, detail = "") {
    super(key);
    this.detail = detail;
  }
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** The server's own refusal, if `text` is one. A host answers 502 to 504 for a server that is restarting. */
export function refusal(status, text) {
  if (status === 400 && text.startsWith('{"notice"')) {
    const { notice, detail } = JSON.parse(text);
    return new Notice(notice, detail);
  }
  return new Notice([0, 502, 503, 504].includes(status) ? "offline" : "failed");
}

async function fetchedOnce(route, options) {
  let response, body;
  try {
    response = await fetch(route, { ...options, signal: AbortSignal.timeout(TIMEOUT) });
    body = await response.blob();
  } catch {
    throw new Notice("offline");
  }
  if (!response.ok) throw refusal(response.status, await body.text());
  return body;
}

/** While the server cannot be reached, it calls `retrying` and tries again, for `patience` milliseconds. */
export async function fetched(route, { patience = 1000, retrying, ...options } = {}) {
  for (const deadline = performance.now() + patience; ; await sleep(PAUSE)) {
    try {
      return await fetchedOnce(route, options);
    } catch (error) {
      if (error.message !== "offline" || performance.now() > deadline) throw error;
      retrying?.();
    }
  }
}

export async function post(route, body, options) {
  const headers = { "content-type": "application/json" };
  return JSON.parse(await (await fetched(route, { method: "POST", body, headers, ...options })).text());
}

/** Show a notice in a tab, after the name of the file that it is about. With none, clear it. */
export function tell(panel, notice, name) {
  if (notice && !(notice instanceof Notice)) throw notice;
  const alert = panel.querySelector(".vt-alert");
  if (!notice) return alert.replaceChildren();
  const element = (tag, textContent) => (textContent ? Object.assign(document.createElement(tag), { textContent }) : "");
  const words = document.getElementById(`notice-${notice.message}`).content.cloneNode(true);
  alert.replaceChildren(element("b", name), words, element("small", notice.detail));
}
