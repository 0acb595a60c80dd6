// Writing a message and attaching files to it. What is unsent survives a reload and a failed send.

import { api, on, toast, UNREACHABLE } from "./api.js";
import { refresh } from "./live.js";

const path = `/v1/sessions/${document.getElementById("main").dataset.session}`;
const [form, box, chips, picker] = ["composer", "message", "attached", "picker"].map((id) => document.getElementById(id));
const uploads = new Map(); // Each chip, with the promise of its part of the message.
let sending = false;

function attach(file) {
  const chip = document.getElementById("chip").content.firstElementChild.cloneNode(true);
  chip.querySelector("span").textContent = file.name;
  chip.querySelector("button").ariaLabel = `Remove ${file.name}`;
  chip.ariaBusy = "true";
  chips.append(chip);
  const body = new FormData();
  body.append("file", file);
  const upload = api("POST", `${path}/resources/files`, body).then(({ id, name, metadata }) => {
    chip.ariaBusy = "false";
    return { type: metadata.content_type.startsWith("image/") ? "input_image" : "input_file", file_id: id, filename: name };
  });
  uploads.set(chip, upload);
  upload.catch((error) => (toast(error.message), detach(chip)));
}

function detach(chip) {
  uploads.delete(chip);
  chip.remove();
}

let unanswered = null;

/** A message whose answer was lost may have arrived. Sent again, it has the same key and counts once. */
async function post(event) {
  const body = JSON.stringify(event);
  const key = unanswered?.body === body ? unanswered.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered = null;
  try {
    return await api("POST", `${path}/events`, event, { "Idempotency-Key": key });
  } catch (error) {
    if (error.message === UNREACHABLE) unanswered = { body, key };
    throw error;
  }
}

async function send() {
  const [text, attached] = [box.value, [...uploads.keys()]];
  if (sending || (!text.trim() && !attached.length)) return;
  sending = true;
  try {
    const files = await Promise.all(uploads.values());
    const content = text.trim() ? [{ type: "input_text", text }, ...files] : files;
    const [, name, words] = text.match(/^\/(\S+)\s*(.*)$/s) ?? [];
    const isCommand = !files.length && form.dataset.skills.split(" ").includes(name);
    const event = isCommand ? { type: "slash_command", data: { name, arguments: words } } : { type: "message", data: { role: "user", content } };
    if ((await post(event)).denied) return;
  } finally {
    sending = false;
  }
  if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
  attached.forEach(detach);
  document.dispatchEvent(new Event("composer:sent"));
  refresh();
}

function take(event, files) {
  if (!files.length) return;
  event.preventDefault();
  [...files].forEach(attach);
}

if (form) {
  box.value ||= sessionStorage.getItem(path) ?? "";
  addEventListener("pagehide", () => sessionStorage.setItem(path, box.value));
  if (matchMedia("(pointer: fine)").matches) box.focus();

  on("submit", "#composer", (_, event) => (event.preventDefault(), send()));
  on("click", "#attach", () => picker.click());
  on("change", "#picker", (_, event) => (take(event, picker.files), (picker.value = "")));
  // Word processors offer a picture of the text beside the text.
  on("paste", "#message", (_, event) => event.clipboardData.types.includes("text/rtf") || take(event, event.clipboardData.files));
  on("click", "[data-detach]", async (button) => {
    const upload = uploads.get(button.parentElement);
    detach(button.parentElement);
    await api("DELETE", `${path}/resources/files/${(await upload).file_id}`);
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    on(type, "body", (_, event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dropping", type === "dragover");
      if (type === "drop") take(event, event.dataTransfer.files);
    });
  }
}
