// Updates an element in place, so that focus, typed text, open dialogs and open <details> survive.

import { isEdited, textFields } from "./unsent.js";

const CLIENT_ATTRIBUTES = ["open", "aria-busy"];
const unpinned = new WeakSet();

const idOf = (node) => node.getAttribute?.("id"); // A form's `id` property may be its field of that name.
const isToast = (node) => node.classList?.contains("toast");
const same = (old, fresh) => old.nodeName === fresh.nodeName && idOf(old) === idOf(fresh) && !isToast(old);

/** A form keeps its `seen` from when the user began to fill it in, until they have had an answer. */
export const unpin = (form) => unpinned.add(form);
const isPinned = (form) => !unpinned.delete(form) && (form.closest("dialog[open]:not([data-source])") || textFields(form).some(isEdited));

export function morph(old, fresh) {
  if (old.nodeName === "INPUT" && old.name === "seen" && isPinned(old.form)) return;
  if (old.isEqualNode(fresh) && !old.querySelector?.("[name=seen]")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-sticky]") && !fresh.hasChildNodes()) return;
  const restore = rememberValue(old);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (CLIENT_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
  restore?.();
}

/** A field that the user has not edited follows the server. A list keeps its choice if it still offers it. */
function rememberValue(field) {
  if (field.matches("select")) {
    const { value } = field;
    return () => [...field.options].some((option) => option.value === value) && !field.closest("[data-autosubmit]") && (field.value = value);
  }
  if (field.matches("textarea, input:not([type=file])") && !isEdited(field)) return () => isEdited(field) && (field.value = field.defaultValue);
}

function morphChildren(parent, fresh) {
  const wanted = new Set([...fresh.children].map(idOf));
  const keyed = new Map();
  for (const child of [...parent.children].filter(idOf)) {
    if (wanted.has(idOf(child))) keyed.set(idOf(child), child);
    else child.remove();
  }
  let cursor = parent.firstChild;
  for (const child of [...fresh.childNodes]) {
    // A text field may be in the node that an added line break would otherwise push out.
    while (child.nodeType === Node.ELEMENT_NODE && cursor?.nodeType === Node.TEXT_NODE) cursor = dropped(cursor);
    const old = idOf(child) ? keyed.get(idOf(child)) : cursor;
    if (!old || !same(old, child)) {
      parent.insertBefore(child, cursor);
      continue;
    }
    // Moving an element would take its focus away, so the nodes without an id before it are removed instead.
    while (cursor !== old && !idOf(cursor)) cursor = dropped(cursor);
    if (cursor === old) cursor = cursor.nextSibling;
    else parent.insertBefore(old, cursor);
    morph(old, child);
  }
  while (cursor) cursor = isToast(cursor) ? cursor.nextSibling : dropped(cursor);
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
