// Calling the server with the login cookie, and telling the user how it went.

export const UNREACHABLE = "The server cannot be reached. Try again in a moment.";
const KEY_LIFETIME_MS = 10 * 60_000;
const TOAST_MS = { danger: 8000, warning: 5000, success: 2500, undo: 15_000 };

/** Read from the cookie each time, because logging in from another tab replaces the token. */
export const csrf = () => ({ "X-CSRFToken": document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "" });

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function toast(text, tone = "danger", undoForm = null) {
  const note = element("div", { className: `toast notice row ${tone}` }, element("span", { className: "grow" }, text), undoForm ?? "");
  const dialog = document.querySelector("dialog[open]"); // It would cover the note.
  (dialog ?? document.getElementById("toasts"))?.append(note);
  setTimeout(() => note.remove(), TOAST_MS[undoForm ? "undo" : tone]);
}

/** An error response as an Error with a message to show, and the fields of the API's error object. */
export function errorOf(status, text) {
  try {
    const { error, detail } = JSON.parse(text);
    return Object.assign(new Error(error?.message ?? detail.map((each) => `${each.loc.at(-1)}: ${each.msg}`).join(" ")), error);
  } catch {
    return new Error(`The server answered ${status}.`);
  }
}

function checksum(body) {
  const describe = (_, value) => (value instanceof File ? [value.name, value.size, value.name && value.lastModified] : value);
  const text = JSON.stringify(body instanceof FormData ? [...body] : (body ?? ""), describe);
  // Only 24 bits, because it is stored, and the body may hold a password.
  return [...text].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 16_777_213, 0);
}

/** A request whose response was lost may have arrived. Sent again, even after a reload, it has the same key. */
function idempotencyKey(slot, body) {
  const [last, sum] = [JSON.parse(sessionStorage.getItem(slot)), checksum(body)];
  const key = last?.sum === sum && Date.now() - last.at < KEY_LIFETIME_MS ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(slot, JSON.stringify({ key, sum, at: Date.now() }));
  return key;
}

/** Returns the response's JSON, or its HTML as a Document. Throws an Error that can be shown to the user. */
export async function api(method, url, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const slot = `unanswered ${method} ${url}`;
  const headers = {
    ...csrf(),
    "HX-Request": "true",
    "Idempotency-Key": idempotencyKey(slot, body),
    Prefer: "respond-async", // A message that waits for approval would otherwise hold its request open.
    ...(isJson && { "Content-Type": "application/json" }),
  };
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body });
    text = await response.text();
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (response.status < 500) sessionStorage.removeItem(slot);
  if (!response.ok) throw errorOf(response.status, text);
  if (!text) return {};
  return response.headers.get("Content-Type").includes("html") ? new DOMParser().parseFromString(text, "text/html") : JSON.parse(text);
}

/** Handles an event on any element that matches, now or later. What it throws becomes a toast. */
export function on(type, selector, handler) {
  document.addEventListener(type, async (event) => {
    const target = event.target.closest?.(selector);
    if (!target) return;
    try {
      await handler(target, event);
    } catch (error) {
      toast(error.message);
    }
  });
}

export function confirmed(question, verb) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = verb || "Confirm";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
