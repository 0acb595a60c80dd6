// Keeping a page current. It asks for itself again, and its `data-live` parts take on the answer.
// So what it shows always comes from the database, and an event is only a reason to ask.

import { on } from "./api.js";
import { morph } from "./morph.js";

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` once more after any number of calls, never twice at once, and rests in between. */
export function paced(work) {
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

/** A page adds to the question with `live:ask`, and takes what else it needs from `live:answer`. */
const tell = (type, detail) => document.dispatchEvent(new CustomEvent(type, { detail }));
export const leaving = { now: false };

addEventListener("pageshow", () => (leaving.now = false)); // The Back button may bring the page back.

export const refresh = paced(async () => {
  if (leaving.now) return;
  const url = new URL(location.href);
  tell("live:ask", url.searchParams);
  const response = await fetch(url, { headers: { "HX-Request": "true" } });
  if (leaving.now) return;
  if ([205, 401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = fresh.getElementById(part.id);
    if (newer) morph(part, newer);
    htmx.process(part);
  }
  tell("live:answer", fresh);
});

function filter(form, event) {
  event.preventDefault();
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  refresh();
}
on("input", "[data-filters]", filter);
on("submit", "[data-filters]", filter);
