// Drops the clicks that the user cannot have meant: the second half of a double-click, and a click
// on a button that an update has only just put under the pointer.

import { toast } from "./api.js";

const DOUBLE_CLICK_MS = 700;
const REACTION_MS = 400;
const NEAR_PIXELS = 10;
const LAST_CLICK = "last click"; // Stored, because the second half may land on the next page.

let pointer = null;
let arrived = { action: null, at: 0 };

/** What a click on the element would do, as text that can be compared. Null unless it is an action. */
function actionOf(target) {
  const button = target?.closest?.("button, input[type=submit]");
  if (button?.dataset.api) return `${button.dataset.api} ${button.dataset.body}`;
  if (button?.type !== "submit" || !button.form) return null;
  const hidden = [...button.form.querySelectorAll("[type=hidden]:not([name=csrfmiddlewaretoken])")];
  return JSON.stringify([button.form.getAttribute("action"), button.id, button.value, hidden.map((field) => field.value)]);
}

const actionUnderPointer = () => pointer && actionOf(document.elementFromPoint(pointer.x, pointer.y));

/** Runs `change`, and notes whether it puts another action under the pointer. */
export function watchingPointer(change) {
  const [before, position] = [actionUnderPointer(), pointer];
  const compare = () => {
    const action = actionUnderPointer();
    if (action && action !== before && position === pointer) arrived = { action, at: Date.now() };
  };
  change();
  compare();
  requestAnimationFrame(() => setTimeout(compare)); // The chat scrolls to its end after the layout.
}

function filter(event) {
  if (!event.detail) return; // From the keyboard or a script.
  const action = actionOf(event.target);
  const click = { x: event.clientX, y: event.clientY, at: Date.now() };
  const last = JSON.parse(sessionStorage.getItem(LAST_CLICK));
  const isSecond = last && click.at - last.at < DOUBLE_CLICK_MS && Math.hypot(click.x - last.x, click.y - last.y) < NEAR_PIXELS;
  const isDouble = isSecond && (action || last.wasAction);
  const isSurprise = action && action === arrived.action && click.at - arrived.at < REACTION_MS;
  sessionStorage.setItem(LAST_CLICK, JSON.stringify({ ...click, wasAction: Boolean(action || isDouble) }));
  if (!isDouble && !isSurprise) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (!isDouble) toast("The page changed just as you clicked, so nothing was done. Check it, and click again.", "warning");
}

addEventListener("click", filter, true);
addEventListener("pointermove", (event) => (pointer = { x: event.clientX, y: event.clientY }), true);
addEventListener("input", () => sessionStorage.removeItem(LAST_CLICK), true);
