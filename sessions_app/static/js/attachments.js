// Picking, dropping and pasting files into the message box, and the chips that show them.

import { on } from "./api.js";

export function addChip(name) {
  const chip = document.getElementById("chip").content.firstElementChild.cloneNode(true);
  chip.querySelector("span").textContent = name;
  chip.querySelector("button").ariaLabel = `Remove ${name}`;
  return document.getElementById("attached").appendChild(chip);
}

/** Calls `attach` with each file that the user adds, and `detach` with each chip that they remove. */
export function onFiles(attach, detach) {
  function take(event, files) {
    if (!files.length) return;
    event.preventDefault();
    [...files].forEach(attach);
  }

  on("click", "#attach", () => document.getElementById("picker").click());
  on("change", "#picker", (picker, event) => (take(event, picker.files), (picker.value = "")));
  // Word processors offer a picture of the text beside the text.
  on("paste", "#message", (_, event) => event.clipboardData.types.includes("text/rtf") || take(event, event.clipboardData.files));
  on("click", "[data-detach]", (button) => detach(button.parentElement));
  for (const type of ["dragover", "dragleave", "drop"]) {
    on(type, "body", (_, event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.querySelector(".composer").classList.toggle("dropping", type === "dragover");
      if (type === "drop") take(event, event.dataTransfer.files);
    });
  }
}
