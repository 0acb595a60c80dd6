// Sends every `<form method="post">`, and every form or button with `data-api="METHOD path"`, without
// leaving the page. CONTRIBUTING.md lists the attributes, and web/actions.py is the server's half.

import { api, confirmed, element, on, toast } from "./api.js";
import { leaving, refresh, refreshNow, show } from "./live.js";
import { unpin } from "./morph.js";
import { sending, textFields } from "./unsent.js";

const NAVIGATION_MS = 10_000;
const FORM_ERRORS = ".errorlist, [aria-invalid=true]";

/** The body is read before any question is asked, so it is what the user saw when they clicked. */
async function perform(source, submitter, method, url, body) {
  if (source.ariaBusy === "true") return;
  const errorBox = source.querySelector("[data-error]");
  source.ariaBusy = "true";
  try {
    const question = source.dataset.confirm;
    if (question && !(await confirmed(question, submitter?.textContent.trim()))) return;
    for (const box of [errorBox, document.getElementById("messages")]) box?.replaceChildren();
    for (const earlierError of document.querySelectorAll(".toast.danger")) earlierError.remove();
    const clearSent = source.matches("form") ? sending(source) : () => {};
    leaving.now = Boolean(source.dataset.then); // What we delete must not reload as "Not found" first.
    const answer = source.dataset.api ? await api(method, url, body) : await postUntilConfirmed(url, body);
    if (answer instanceof Document && answer.querySelector(FORM_ERRORS)) show(answer);
    else if (answer) await succeed(source, answer, clearSent);
  } catch (error) {
    leaving.now = false;
    if (errorBox) errorBox.textContent = error.message;
    else toast(error.message);
    source.dispatchEvent(new CustomEvent("action:failed", { bubbles: true, detail: error }));
    if (error.code === "stale") unpin(source);
    await refreshNow().catch(() => void refresh());
  } finally {
    source.ariaBusy = null;
    if (source.matches("[data-autosubmit]")) source.reset(); // To what the server last said.
  }
}

/** Returns nothing if the server asks a question and the user says no. */
async function postUntilConfirmed(url, body) {
  const answer = await api("POST", url, body);
  if (!answer.confirm) return answer;
  if (!(await confirmed(answer.confirm, answer.verb))) return null;
  body.append("confirmed", answer.confirm);
  return postUntilConfirmed(url, body);
}

async function succeed(source, answer, clearSent) {
  clearSent();
  unpin(source);
  const waits = [];
  source.dispatchEvent(new CustomEvent("action:done", { bubbles: true, detail: { waitUntil: (promise) => waits.push(promise) } }));
  await Promise.allSettled(waits);
  if (answer instanceof Document) return show(answer);

  source.closest(".toast")?.remove();
  if (!source.closest("[data-source]")) source.closest("dialog")?.close();
  const next = source.dataset.api ? source.dataset.then?.replace("{id}", answer.id) : answer.redirect;
  if (next && new URL(next, location).href !== location.href) {
    leaving.now = true;
    location.assign(next);
    await new Promise((resolve) => setTimeout(resolve, NAVIGATION_MS)); // The control stays busy meanwhile.
    leaving.now = false; // The user chose to stay.
    return;
  }
  if (answer.message && !source.dataset.api) toast(answer.message, "success", answer.undo && undoForm(answer.undo));
  await refreshNow().catch(() => void refresh());
}

function undoForm({ url, fields }) {
  const inputs = Object.entries(fields).map(([name, value]) => element("input", { type: "hidden", name, value }));
  return element("form", { method: "post", action: url }, ...inputs, element("button", { className: "small" }, "Undo"));
}

/** The field `a.b` is the key `b` of the object `a`. */
function asJson(form, fields) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const [name, text] of fields) {
    const [key, inner] = name.split(".");
    const value = form.elements[name].type === "number" ? Number(text) : text;
    body[key] = inner ? { ...body[key], [inner]: value } : value;
  }
  return body;
}

on("click", "button[data-api]", (button) => perform(button, button, ...button.dataset.api.split(" "), JSON.parse(button.dataset.body ?? "{}")));

on("submit", "form:is([method=post], [data-api]):not([data-native])", (form, event) => {
  event.preventDefault();
  const blank = !event.submitter?.formNoValidate && textFields(form).find((field) => field.required && !field.value.trim());
  if (blank) {
    blank.value = "";
    return blank.reportValidity();
  }
  const fields = new FormData(form, event.submitter);
  fields.delete("csrfmiddlewaretoken"); // The header has the current one.
  if (form.dataset.api) return perform(form, event.submitter, ...form.dataset.api.split(" "), asJson(form, fields));
  return perform(form, event.submitter, "POST", event.submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href, fields);
});

on("change", "form[data-autosubmit]", (form) => form.requestSubmit());

on("keydown", "[data-enter-submits]", (box, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  const other = (event.ctrlKey || event.metaKey) && box.form.querySelector("[aria-keyshortcuts~='Control+Enter']");
  box.form.requestSubmit(other || box.form.querySelector("button.primary"));
});
