// The agent editor: it guards unsaved text, and selects the line that an error names.

const editor = document.querySelector("textarea.editor");
const problem = document.querySelector("#problem[data-key]");

let saving = false;
editor?.form.addEventListener("submit", () => (saving = true));
addEventListener("beforeunload", (event) => {
  if (!saving && editor && editor.value !== editor.defaultValue) event.preventDefault();
});

if (problem) {
  const lines = editor.value.split("\n");
  let at = (problem.textContent.match(/: line (\d+)/)?.[1] ?? 1) - 1;
  for (const part of problem.dataset.key.split(/[.[\]]+/).filter(Boolean)) {
    const found = lines.findIndex((line, index) => index >= at && line.includes(`${part}:`));
    if (found >= 0) at = found; // A missing key leaves its parent selected.
  }
  at = Math.min(at, lines.length - 1);
  const start = lines.slice(0, at).reduce((length, line) => length + line.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + lines[at].length);
  editor.scrollTop = (editor.scrollHeight * at) / lines.length - editor.clientHeight / 3;
}
