"""An approval or a question that waits for the user."""

from dataclasses import dataclass

from omnigent.client.connection import session_path
from omnigent.client.display import printable
from omnigent.core.text import Json

YES, NO = ("y", "yes"), ("n", "no")


@dataclass(frozen=True)
class Elicitation:
    path: str
    text: str
    is_question: bool

    @classmethod
    def of(cls, session_id: str, request: Json) -> "Elicitation":
        params = request["params"]
        text = "\n".join(filter(None, [params["message"], params.get("content_preview")]))
        path = f"{session_path(session_id)}/elicitations/{request['elicitation_id']}"
        return cls(path, printable(text), params["mode"] == "form")

    def verdict(self, line: str) -> Json:
        if self.is_question:
            return {"action": "accept", "content": {"answer": line.strip()}}
        return {"action": "accept" if line.strip().lower() in YES else "decline"}
