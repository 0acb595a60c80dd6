// The files of a session that has not been started. IndexedDB keeps them until it has.

import { on } from "./api.js";
import { addChip, onFiles } from "./attachments.js";
import { loadDraft } from "./unsent.js";

const { user } = document.body.dataset;
const files = new Map(); // By chip.

const finished = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
const opening = Object.assign(indexedDB.open("drafts"), { onupgradeneeded: () => opening.result.createObjectStore("files") });
const database = finished(opening);
const store = async () => (await database).transaction("files", "readwrite").objectStore("files");

async function save() {
  const { transaction } = (await store()).put([...files.values()], user);
  await new Promise((resolve) => Object.assign(transaction, { oncomplete: resolve, onabort: resolve }));
}

const show = (file) => files.set(addChip(file.name), file);
const remove = (chip) => (files.delete(chip), chip.remove());

if (document.getElementById("start")) {
  document.getElementById("repository").open = Boolean(loadDraft("new session url")); // Never clone unseen.
  onFiles(
    (file) => (show(file), save()),
    (chip) => (remove(chip), save()),
  );
  on("formdata", "#start", (_, { formData }) => files.forEach((file) => formData.append("file", file)));
  on("action:done", "#start", (_, { detail }) => ([...files.keys()].forEach(remove), detail.waitUntil(save())));
  (await finished((await store()).get(user)))?.forEach(show);
}
