// Keeps an environment's page current, without taking away what the person is typing or reading.

import { on, toast } from "./api.js";

const EVERY_MS = 4000;
const record = document.getElementById("record");
let shown = record.innerHTML;
let latest = 0;

const typedIn = () => [...record.querySelectorAll("input:not([type=hidden])")].filter((input) => input.value !== input.defaultValue);
const inUse = () => document.querySelector("dialog[open], #record details[open], #record select:focus") || typedIn().length;

async function refresh(asked) {
  const mine = ++latest;
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("record");
  if (!fresh || mine !== latest || fresh.innerHTML === shown || (!asked && inUse())) return;

  const focused = document.activeElement.id;
  const kept = [...typedIn(), ...record.querySelectorAll("select")].filter((field) => field.id);
  shown = fresh.innerHTML;
  record.replaceChildren(...fresh.childNodes);
  htmx.process(record);
  for (const { id, value } of kept) {
    const field = document.getElementById(id);
    if (field && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
  }
  document.getElementById(focused)?.focus();
}

on("changed", "#record [hx-post]", (source) => {
  const done = source.querySelector("[data-done]");
  if (done) toast(done.dataset.done, "success");
  source.closest("dialog")?.close();
  source.reset?.();
  return refresh(true);
});

setInterval(() => document.hidden || inUse() || refresh(false), EVERY_MS);
