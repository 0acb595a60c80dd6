// Commenting on a line, and handing the open comments to the agent.

import { api, on } from "./api.js";

const { session } = document.getElementById("main").dataset;
const path = `/v1/sessions/${session}`;

on("click", "[data-range]", (button) => {
  const dialog = document.getElementById("comment");
  const form = dialog.querySelector("form");
  const [start, end] = button.dataset.range.split(" ").map(Number);
  const line = button.nextElementSibling.textContent;
  form.reset();
  form.dataset.body = JSON.stringify({ path: form.dataset.path, start_index: start, end_index: end, anchor_content: line });
  dialog.querySelector("h2").textContent = button.ariaLabel;
  dialog.querySelector("pre").textContent = line.trim();
  dialog.showModal();
});

// They arrive as the unsent text of the chat, where the person can add to them.
on("click", "#address", async () => {
  const ids = [...document.querySelectorAll("[data-comment]")].map((link) => link.dataset.comment);
  const { formatted_message: text } = await api("POST", `${path}/comments/send`, { comment_ids: ids });
  sessionStorage.setItem(path, [sessionStorage.getItem(path), text].filter(Boolean).join("\n\n"));
  location.assign(`/sessions/${session}`);
});
