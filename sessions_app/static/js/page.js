// What every page does: dialogs, confirmations, copying, and htmx's token and errors.

import { confirmed, csrf, on, reason, toast, UNREACHABLE } from "./api.js";

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", ".menu :is(a, button)", (entry) => entry.closest(".menu").hidePopover());

on("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy) ?? button.closest("[data-copyable]").querySelector("pre, template");
  if (!navigator.clipboard) throw new Error("The browser copies only on HTTPS or localhost. Select the text instead.");
  await navigator.clipboard.writeText((source.content ?? source).textContent);
  toast("Copied.", "success");
});

on("submit", "form[data-confirm]", async (form, event) => {
  event.preventDefault();
  if (await confirmed(form.dataset.confirm, event.submitter?.textContent.trim())) form.submit();
});

on("htmx:confirm", "[hx-confirm]", async (element, event) => {
  event.preventDefault();
  const verb = (element.querySelector("button") ?? element).textContent.trim();
  if (await confirmed(event.detail.question, verb)) event.detail.issueRequest(true);
});

document.addEventListener("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, csrf));
document.addEventListener("htmx:responseError", ({ detail }) => toast(reason(detail.xhr.status, detail.xhr.responseText)));
document.addEventListener("htmx:sendError", ({ detail }) => {
  if (detail.requestConfig.verb !== "get") toast(UNREACHABLE);
});
