// An answer while the model writes it. The server renders its Markdown; blocks that can no longer
// change are sent only once.

import { csrf, element } from "./api.js";
import { throttled } from "./live.js";

export class Draft {
  whole = "";
  #text = ""; // What is not yet settled.
  #rest = document.createRange();
  #prose = element("div", { className: "prose" });

  constructor(holder) {
    const byline = element("div", { className: "byline" }, element("b", {}, holder.dataset.agent));
    this.element = holder.appendChild(element("div", { className: "entry is-assistant" }, byline, this.#prose));
    this.#rest.selectNodeContents(this.#prose);
  }

  add(delta) {
    this.whole += delta;
    this.#text += delta.replaceAll("\r", "");
    this.#render();
  }

  #render = throttled(async () => {
    if (!this.element.isConnected) return;
    const response = await fetch("/markdown", { method: "POST", headers: csrf(), body: this.#text });
    const { lines, settled, rest } = await response.json();
    this.#text = this.#text.split("\n").slice(lines).join("\n");
    this.#rest.deleteContents();
    this.#prose.insertAdjacentHTML("beforeend", settled);
    const kept = this.#prose.childNodes.length;
    this.#prose.insertAdjacentHTML("beforeend", rest);
    this.#rest.selectNodeContents(this.#prose);
    this.#rest.setStart(this.#prose, kept);
  });
}
