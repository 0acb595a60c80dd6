// Keeps a page current: it fetches its own URL again and updates its `data-live` elements.
// What it shows therefore always comes from the database. An event only triggers a refresh.

import { errorOf, on, UNREACHABLE } from "./api.js";
import { watchingPointer } from "./clicks.js";
import { morph } from "./morph.js";
import { restoreDrafts } from "./unsent.js";

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Merges calls into one more run of `work`. Runs never overlap, and a failed one is retried. */
export function throttled(work) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      const start = performance.now();
      await work().catch(() => sleep(1000).then(() => (wanted = true)));
      await sleep(Math.min(2000, Math.max(60, 2 * (performance.now() - start))));
    }
    running = false;
  };
}

/** A page can add query parameters in `live:request`, and read the new document in `live:response`. */
const emit = (type, detail) => document.dispatchEvent(new CustomEvent(type, { detail }));
export const leaving = { now: false };

addEventListener("pageshow", () => (leaving.now = false)); // The Back button may bring the page back.

/** Updates each `data-live` element that `fresh` has too. */
export function show(fresh) {
  watchingPointer(() => {
    document.title = fresh.title || document.title;
    for (const part of document.querySelectorAll("[data-live]")) {
      const newer = fresh.getElementById(part.getAttribute("id"));
      if (newer) morph(part, newer);
      htmx.process(part);
    }
    restoreDrafts();
    if (fresh.title) emit("live:response", fresh);
  });
}

const get = (url) => fetch(url, { headers: { "HX-Request": "true", ...(document.hidden && { "X-Page-Hidden": "true" }) } });
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** Updates a dialog whose content has an address of its own. */
export async function loadDialog(dialog) {
  const response = await get(dialog.dataset.source).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw errorOf(response.status, await response.text());
  show(await parse(response));
}

let latest = 0;

export async function refreshNow() {
  if (leaving.now) return;
  const [url, mine] = [new URL(location.href), ++latest];
  emit("live:request", url.searchParams);
  const response = await get(url);
  const fresh = await parse(response);
  if (leaving.now || mine !== latest) return;
  if ([205, 401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  // Controls outside the live elements depend on what `data-layout` sums up.
  if (fresh.getElementById("main").dataset.layout !== document.getElementById("main").dataset.layout) return location.reload();
  show(fresh);
  await Promise.all([...document.querySelectorAll("dialog[open][data-source]")].map(loadDialog));
}

export const refresh = throttled(refreshNow);

function filter(form, event) {
  event.preventDefault();
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  refresh();
}
on("input", "[data-filters]", filter);
on("submit", "[data-filters]", filter);
