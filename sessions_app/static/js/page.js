// What every page does: actions, dialogs, copying, the time zone, and htmx's errors.

import "./actions.js";
import { errorOf, on, toast, UNREACHABLE } from "./api.js";
import { loadDialog, refresh } from "./live.js";

// The server renders times in this zone.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zone !== (document.cookie.match(/(?:^|; )time_zone=([^;]*)/)?.[1] ?? "UTC")) {
  document.cookie = `time_zone=${zone}; path=/; max-age=31536000; samesite=lax`;
  if (document.querySelector("time")) refresh();
}

on("click", "[data-open]", async (button) => {
  const dialog = document.getElementById(button.dataset.open);
  if (dialog.dataset.source) await loadDialog(dialog);
  dialog.showModal();
});
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", ".menu :is(a, button)", (entry) => entry.closest(".menu").hidePopover());

on("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy) ?? button.closest("[data-copyable]").querySelector("pre, template");
  if (!navigator.clipboard) throw new Error("The browser copies only on HTTPS or localhost. Select the text instead.");
  await navigator.clipboard.writeText((source.content ?? source).textContent);
  toast("Copied.", "success");
});

document.addEventListener("htmx:responseError", ({ detail }) => toast(errorOf(detail.xhr.status, detail.xhr.responseText).message));
document.addEventListener("htmx:sendError", () => toast(UNREACHABLE));
