// Writing a message and attaching files to it. What is unsent survives navigation and a failed send.

import { api, on, toast } from "./api.js";
import { addChip, onFiles } from "./attachments.js";
import { refresh } from "./live.js";
import { loadDraft, saveDraft, sending } from "./unsent.js";

const { session } = document.getElementById("main").dataset;
const path = `/v1/sessions/${session}`;
const [form, box] = ["composer", "message"].map((id) => document.getElementById(id));
const uploading = new Map(); // Each chip, with its request.
const parts = new Map(); // Each chip whose file is stored, with its part of the message.

const saveParts = () => saveDraft(`files ${session}`, JSON.stringify([...parts.values()]));

function attach(file) {
  const chip = Object.assign(addChip(file.name), { ariaBusy: "true" });
  const body = new FormData();
  body.append("file", file);
  const upload = api("POST", `${path}/resources/files`, body).then(({ id, name, metadata }) => {
    chip.ariaBusy = null;
    parts.set(chip, { type: metadata.content_type.startsWith("image/") ? "input_image" : "input_file", file_id: id, filename: name });
    saveParts();
  });
  uploading.set(chip, upload);
  upload.catch((error) => (toast(error.message), chip.remove())).finally(() => uploading.delete(chip));
}

function forget(chip) {
  parts.delete(chip);
  chip.remove();
  saveParts();
}

async function detach(chip) {
  await uploading.get(chip);
  const { file_id: id } = parts.get(chip);
  forget(chip);
  await api("DELETE", `${path}/resources/files/${id}`);
}

/** Review comments count as addressed only once a message that quotes them is stored. */
async function markAddressed(text) {
  const handed = Object.entries(JSON.parse(loadDraft(`comments ${session}`) || "{}"));
  saveDraft(`comments ${session}`, "");
  const ids = handed.filter(([, body]) => text.includes(body)).map(([id]) => id);
  if (ids.length) await api("POST", `${path}/comments/send`, { comment_ids: ids });
}

async function send(steer) {
  const [text, clearSent] = [box.value, sending(form)];
  await Promise.all(uploading.values());
  const [chips, files] = [[...parts.keys()], [...parts.values()]];
  if (!text.trim() && !files.length) return;
  const content = text.trim() ? [{ type: "input_text", text }, ...files] : files;
  const [, name, words] = text.match(/^\/(\S+)\s*(.*)$/s) ?? [];
  const isCommand = !files.length && form.dataset.skills.split(" ").includes(name);
  const event = isCommand ? { type: "slash_command", data: { name, arguments: words } } : { type: "message", data: { role: "user", content } };
  const { denied, queued } = await api("POST", `${path}/events`, { ...event, steer });
  if (denied) return;
  clearSent();
  chips.forEach(forget);
  document.dispatchEvent(new Event("composer:sent"));
  refresh();
  if (queued) await markAddressed(text);
}

if (form) {
  for (const part of JSON.parse(loadDraft(`files ${session}`) || "[]")) parts.set(addChip(part.filename), part);
  if (matchMedia("(pointer: fine)").matches) box.focus();
  addEventListener("beforeunload", (event) => uploading.size && event.preventDefault());
  onFiles(attach, detach);

  on("submit", "#composer", async (_, event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    await send(event.submitter?.id === "steer").finally(() => (form.ariaBusy = null));
  });
}
