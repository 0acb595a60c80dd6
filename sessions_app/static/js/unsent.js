// What the user has typed and the server has not stored. A field with `data-draft="KEY"` keeps it
// for this tab, through navigation and reloads.

const TEXT_FIELDS = "textarea, input:not([type=hidden], [type=checkbox], [type=radio], [type=file])";
const slot = (key) => `draft ${document.body.dataset.user} ${key}`;

export const loadDraft = (key) => sessionStorage.getItem(slot(key)) ?? "";
export const saveDraft = (key, text) => (text ? sessionStorage.setItem(slot(key), text) : sessionStorage.removeItem(slot(key)));

export const textFields = (form) => [...form.querySelectorAll(TEXT_FIELDS)];
export const isEdited = (field) => field.value !== field.defaultValue;

function store(field) {
  if (field.dataset?.draft) saveDraft(field.dataset.draft, field.value);
}

export function restoreDrafts() {
  for (const field of document.querySelectorAll("[data-draft]")) field.value ||= loadDraft(field.dataset.draft);
}

/** Call it as a form is sent. Call its result once that is stored: it removes the sent text, and keeps what was typed since. */
export function sending(form) {
  const sent = new Map(textFields(form).map((field) => [field, field.value]));
  const overwritten = new Set();
  form.onbeforeinput = ({ target }) => {
    if (target.selectionStart < sent.get(target)?.length) overwritten.add(target);
  };
  return () => {
    for (const [field, text] of sent) {
      if (field.defaultValue) field.defaultValue = text; // It shows a stored value, which this now is.
      else if (!overwritten.has(field) && field.value.startsWith(text)) field.value = field.value.slice(text.length);
      store(field);
    }
    for (const field of form.querySelectorAll("[type=file]")) field.value = "";
  };
}

document.addEventListener("input", ({ target }) => store(target));
restoreDrafts();
