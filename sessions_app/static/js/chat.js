// The transcript: new entries, the answer in progress, and staying at the end.

import "./composer.js";
import { Draft } from "./draft.js";
import { morph } from "./morph.js";
import { stream } from "./session.js";

const { session } = document.getElementById("main").dataset;
const [scroller, entries, drafts, retry, toEnd] = ["scroller", "entries", "drafts", "retry", "to-end"].map((id) => document.getElementById(id));

// Ask for what follows the last entry, or for the first one that may still change.
document.addEventListener("live:request", ({ detail: query }) => {
  const unfinished = entries.querySelector("[data-unfinished]");
  query.set("after", unfinished ? unfinished.dataset.seq - 1 : (entries.lastElementChild?.dataset.seq ?? 0));
});

document.addEventListener("live:response", ({ detail: fresh }) => {
  for (const entry of fresh.querySelectorAll("#entries > .entry")) {
    const shown = document.getElementById(entry.id);
    if (shown) morph(shown, entry);
    else entries.append(entry);
  }
  dropStored();
});

let draft = null;

/** A finished draft stays until the stored answer takes its place. */
function dropStored() {
  for (const each of drafts.querySelectorAll("[data-item]")) {
    if (document.getElementById(`item-${each.dataset.item}`)) each.remove();
  }
}

function discard() {
  draft?.element.remove();
  draft = null;
  retry.hidden = true;
}

function write(text) {
  retry.hidden = true;
  if (text) (draft ??= new Draft(drafts)).add(text);
}

const HANDLERS = {
  "response.output_text.delta": ({ delta, response_id: id }) => {
    write(delta);
    // Interrupt is aimed at the response on the screen, whose text can be ahead of the next refresh.
    document.querySelector("#interrupt-form [name=seen]")?.setAttribute("value", JSON.stringify([id]));
  },
  "response.output_text.draft": ({ text }) => {
    if (text === draft?.whole) return;
    discard();
    write(text);
  },
  "response.output_text.reset": discard,
  "response.completed": discard,
  "response.failed": discard,
  "response.cancelled": discard,
  "response.output_item.done": ({ item }) => {
    if (!draft || item.role !== "assistant") return;
    if (item.outcome === "denied") return discard();
    draft.element.dataset.item = item.id;
    draft = null;
    dropStored();
  },
  "response.retry": ({ error, attempt, max_attempts: attempts, delay_seconds: delay }) => {
    retry.textContent = `${error.message} Attempt ${attempt} of ${attempts} follows in ${Math.ceil(delay)} s.`;
    retry.hidden = false;
  },
};

stream.addEventListener("event", ({ detail: event }) => {
  if (["stream.open", "stream.off", "session.reset"].includes(event.type)) discard();
  else if (event.conversation_id === session) HANDLERS[event.type]?.(event);
});

// Follow the end until the person scrolls up or opens a fold.
const match = location.hash.startsWith("#item-") && document.getElementById(location.hash.slice(1));
let following = !match;
if (match) {
  match.querySelector("details")?.setAttribute("open", "");
  match.scrollIntoView();
}
let lastTop = 0;
const fromEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function settle() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
  following ||= fromEnd() < 8;
  toEnd.hidden = following;
  lastTop = scroller.scrollTop;
}

function follow() {
  following = true;
  settle();
}

scroller.addEventListener("scroll", () => {
  if (scroller.scrollTop < lastTop) following = false;
  settle();
});
entries.addEventListener("click", ({ target }) => (following &&= !target.closest("summary, #earlier, #later")));
toEnd.addEventListener("click", follow);
document.addEventListener("composer:sent", follow);
const sizes = new ResizeObserver(settle);
sizes.observe(scroller);
sizes.observe(scroller.firstElementChild);

// Earlier entries go in above, and what was in view stays there.
let below = null;
entries.addEventListener("htmx:beforeSwap", ({ target }) => (below = target.id === "earlier" ? fromEnd() : null));
entries.addEventListener("htmx:afterSwap", () => {
  if (below !== null) scroller.scrollTop += fromEnd() - below;
});
