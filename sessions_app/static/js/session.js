// Every tab of a session: the stream says when to refresh, and a tab without a stream polls.

import { refresh } from "./live.js";
import { listen } from "./stream.js";

const { root, session } = document.getElementById("main").dataset;
const heading = document.getElementById("heading");
const offline = document.getElementById("offline");
const clock = document.querySelector("[data-ticks]");
let polling = false;

export const stream = new EventTarget();

listen(`/v1/sessions/${root}/stream?tree=true&draft_of=${session}`, (event) => {
  stream.dispatchEvent(new CustomEvent("event", { detail: event }));
  if (event.type.startsWith("stream.")) {
    polling = event.type === "stream.off";
    offline.hidden = !event.failures;
  }
  const number = event.sequence_number ?? event.last_event_id;
  if (number > heading.dataset.seen || ["stream.lost", "session.reset"].includes(event.type)) refresh();
});

setInterval(() => {
  if (!document.hidden && (polling || (clock && heading.dataset.atWork > 0))) refresh();
}, 1500);

// No event announces a change of access or a hold. A refresh also marks the session as read.
const refreshIfVisible = () => document.hidden || refresh();
setInterval(refreshIfVisible, 15_000);
addEventListener("focus", refreshIfVisible);
document.addEventListener("visibilitychange", refreshIfVisible);

document.querySelector("#tree [aria-current]").scrollIntoView({ block: "nearest" });
