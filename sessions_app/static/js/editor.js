// The agent editor: it guards unsaved text, and selects the line that an error names.

import { on } from "./api.js";
import { isEdited } from "./unsent.js";

const editor = document.querySelector("textarea.editor");

addEventListener("beforeunload", (event) => editor && isEdited(editor) && event.preventDefault());

/** The line of a key such as `tools.reviewer.timeout`, else of its nearest parent, else -1. */
function lineOf(key, lines) {
  const indents = lines.map((line) => line.search(/[^\s#]/));
  const rows = [...lines.keys()].filter((row) => /^\s*[^\s#]/.test(lines[row]));
  let found = -1;
  for (const part of key.split("[")[0].split(".")) {
    const below = rows.filter((row) => row > found);
    const end = below.find((row) => found >= 0 && indents[row] <= indents[found]) ?? lines.length;
    const row = below.find((each) => each < end && indents[each] === indents[below[0]] && lines[each].trimStart().startsWith(`${part}:`));
    if (row === undefined) break;
    found = row;
  }
  return found;
}

on("action:failed", "form:has(textarea.editor)", (_, { detail: error }) => {
  if (error.file !== editor.ariaLabel) return;
  const lines = editor.value.split("\n");
  const numbered = error.message.match(/: line (\d+)/);
  const row = numbered ? Math.min(numbered[1], lines.length) - 1 : lineOf(error.key, lines);
  editor.focus();
  if (row < 0) return editor.setSelectionRange(editor.selectionEnd, editor.selectionEnd);
  const start = lines.slice(0, row).reduce((length, line) => length + line.length + 1, 0);
  editor.setSelectionRange(start, start + lines[row].length);
  editor.scrollTop = (editor.scrollHeight * row) / lines.length - editor.clientHeight / 3;
});
