// The tab's one event stream. Over HTTP/1.1 a browser allows six connections to a host, so only
// the three tabs that were used last keep theirs. Any other is `off` until it is used again.

import { sleep } from "./live.js";

const MAX_STREAMS = 3;
const MAX_SILENCE = 60_000;

/** `onEvent` gets each event, and `stream.open`, `stream.lost` and `stream.off` of our own. */
export function listen(url, onEvent) {
  const tabs = new BroadcastChannel("streams");
  const me = Math.random();
  const later = new Set();
  let current = null;

  function take() {
    later.clear();
    tabs.postMessage(me);
    if (!current) follow(url, onEvent, (current = new AbortController()).signal);
  }

  function release() {
    current?.abort();
    current = null;
    onEvent({ type: "stream.off" });
  }

  tabs.onmessage = ({ data }) => later.add(data).size >= MAX_STREAMS && current && release();
  for (const type of ["focus", "pointerdown", "keydown"]) addEventListener(type, take);
  addEventListener("pageshow", ({ persisted }) => persisted && take());
  addEventListener("pagehide", release);
  take();
}

async function follow(url, onEvent, released) {
  for (let failures = 0; !released.aborted; failures++) {
    const silent = new AbortController();
    let watchdog = setTimeout(() => silent.abort(), MAX_SILENCE);
    try {
      const response = await fetch(url, { cache: "no-store", signal: AbortSignal.any([released, silent.signal]) });
      if (!response.ok) throw new Error(response.statusText);
      let open = false;
      for await (const event of events(response.body)) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => silent.abort(), MAX_SILENCE);
        if (!open) onEvent({ ...event, type: "stream.open" });
        [open, failures] = [true, 0];
        onEvent(event);
      }
    } catch {
      // However it ended, it is opened again.
    }
    clearTimeout(watchdog);
    if (!released.aborted) onEvent({ type: "stream.lost", failures });
    await sleep(Math.min(3000, 250 * 2 ** failures));
  }
}

async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (partial + chunk.value).split("\n");
    partial = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}
