"""Adds the images that tools returned to the history that a model reads."""

from collections.abc import Sequence
from dataclasses import replace

from files import blobs
from runners.harnesses.base import Attachment, Entry, Message, ToolOutput
from runners.turn_context import TurnContext
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.workspaces import tool_images

MAX_SHOWN_IMAGES = 8  # Providers limit the images in a request, and each costs many tokens.
NOT_SHOWN = "[System: only the latest images are shown, which leaves out {count} of this output.]"


def with_images(ctx: TurnContext, history: list[Entry]) -> list[Entry]:
    """Adds a user message after each group of outputs that names any of the latest images.

    Most providers accept an image only from the user.
    """
    names = [name for entry in history if isinstance(entry, ToolOutput) for name in _names(entry)]
    if not names or ctx.executor.harness not in MODEL_LOOPS:
        return history
    files = tool_images.find(ctx.session, names[-MAX_SHOWN_IMAGES:])
    older = set(names[:-MAX_SHOWN_IMAGES]) - files.keys()
    result: list[Entry] = []
    messages: list[Entry] = []
    for entry in history:
        if not isinstance(entry, ToolOutput):
            result += messages
            messages.clear()
        elif hidden := older.intersection(_names(entry)):
            entry = replace(entry, output=f"{entry.output}\n{NOT_SHOWN.format(count=len(hidden))}")
        result.append(entry)
        for name in _names(entry):
            if file := files.pop(name, None):
                label = f"[System: this is {name}, from a tool's output and not from the user.]"
                image = Attachment(name, file.content_type, blobs.read(file.blob))
                messages.append(Message("user", [label, image], is_signal=True, item_id=name))
    return result + messages


def _names(entry: Entry) -> Sequence[str]:
    return tool_images.MARKER.findall(entry.output) if isinstance(entry, ToolOutput) else ()
