// Calling the server with the login cookie, and telling the person how it went.

export const csrf = { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };
export const UNREACHABLE = "The server cannot be reached. Try again in a moment.";

export function toast(text, tone = "danger") {
  const note = Object.assign(document.createElement("p"), { className: `toast notice ${tone}`, textContent: text });
  const dialog = document.querySelector("dialog[open]"); // It would cover the note.
  (dialog ?? document.getElementById("toasts")).append(note);
  setTimeout(() => note.remove(), tone === "danger" ? 8000 : 2500);
}

/** The words of an error answer. */
export function reason(status, text) {
  try {
    const body = JSON.parse(text);
    return body.error?.message ?? body.detail.map((each) => `${each.loc.at(-1)}: ${each.msg}`).join(" ");
  } catch {
    return `The server answered ${status}.`;
  }
}

/** The JSON of the answer. Throws an Error that can be shown. */
export async function api(method, url, body, headers = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(url, {
    method,
    // A message that waits for approval would otherwise hold its request open.
    headers: { ...csrf, ...headers, Prefer: "respond-async", ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const text = await response.text();
  if (!response.ok) throw new Error(reason(response.status, text));
  return text ? JSON.parse(text) : null;
}

/** Handles an event on any element that matches, now or later. What it throws becomes a toast. */
export function on(type, selector, handler) {
  document.addEventListener(type, async (event) => {
    const element = event.target.closest?.(selector);
    if (!element) return;
    try {
      await handler(element, event);
    } catch (error) {
      toast(error.message);
    }
  });
}

export function confirmed(question, verb = "Confirm") {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
