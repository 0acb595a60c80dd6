// Commenting on a line, and handing the open comments to the agent.

import { on } from "./api.js";
import { loadDraft, saveDraft } from "./unsent.js";

const { session } = document.getElementById("main").dataset;

on("click", "[data-range]", (button) => {
  const dialog = document.getElementById("comment");
  const form = dialog.querySelector("form");
  const [start, end] = button.dataset.range.split(" ").map(Number);
  const line = button.nextElementSibling.textContent;
  form.dataset.body = JSON.stringify({ path: form.dataset.path, start_index: start, end_index: end, anchor_content: line });
  dialog.querySelector("h2").textContent = button.ariaLabel;
  dialog.querySelector("pre").textContent = line.trim();
  dialog.showModal();
});

// They become the chat's unsent text, where the user can add to them. Sending it marks them as addressed.
on("click", "#address", () => {
  const bodies = [...document.querySelectorAll("[data-comment]")].map((link) => [link.dataset.comment, link.textContent]);
  const [text, unsent] = [document.getElementById("handover").textContent, loadDraft(`message ${session}`)];
  saveDraft(`comments ${session}`, JSON.stringify(Object.fromEntries(bodies)));
  if (!unsent.includes(text)) saveDraft(`message ${session}`, [unsent, text].filter(Boolean).join("\n\n"));
  location.assign(`/sessions/${session}`);
});
