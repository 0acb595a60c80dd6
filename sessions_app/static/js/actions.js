// Buttons and forms that call the API: data-api="METHOD path", with the JSON in data-body or in the
// form's fields. data-ask is a question to confirm first; data-then is where to go afterwards.

import { api, confirmed, on } from "./api.js";
import { leaving, refresh } from "./live.js";

const underway = new WeakSet();

async function act(element, body) {
  const { api: call, ask, then } = element.dataset;
  if (underway.has(element) || (ask && !(await confirmed(ask, element.textContent.trim())))) return;
  underway.add(element);
  leaving.now = Boolean(then); // What we delete must not reload as "Not found" first.
  try {
    const answer = await api(...call.split(" "), body);
    element.closest("dialog")?.close();
    if (then) location.assign(then.replace("{id}", answer.id));
    else refresh();
  } catch (error) {
    leaving.now = false;
    refresh();
    throw error;
  } finally {
    underway.delete(element);
  }
}

/** The field `a.b` is the key `b` of the object `a`. */
function fieldsOf(form, submitter) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const [name, text] of new FormData(form, submitter)) {
    const [key, inner] = name.split(".");
    const value = form.elements[name].type === "number" ? Number(text) : text;
    body[key] = inner ? { ...body[key], [inner]: value } : value;
  }
  return body;
}

on("click", "button[data-api]", (button) => act(button, JSON.parse(button.dataset.body ?? "{}")));

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  return act(form, fieldsOf(form, event.submitter));
});

on("keydown", "[data-enter-submits]", (box, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  box.form.requestSubmit(box.form.querySelector("button.primary"));
});
