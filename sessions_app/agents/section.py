"""A map in an agent file, read key by key so that every complaint can name its place."""

import json
import re
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from omnigent.core.errors import Invalid
from sessions_app.agents.document import KeyPath, Node, as_number, refusal, spell
from sessions_app.agents.source import Source
from sessions_app.agents.spec import Part

P = TypeVar("P", bound=Part)

NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")
_CAUSES = {
    "bool_type": "must be true or false",
    "dict_type": "must be a map",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "string_type": "must be text",
    "tuple_type": "must be a list",
}

_adapter = cache(TypeAdapter)


def _validate(kind: Any, data: Any) -> Any:
    return _adapter(kind).validate_json(json.dumps(data), strict=True)


@cache
def _field_type(model: type[Part], field: str) -> Any:
    info = model.model_fields[field]
    return Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation


class Section:
    """A key that is null or "" counts as absent. Keys that nobody asks for become warnings."""

    def __init__(self, source: Source, file: str, node: Node, path: KeyPath = ()) -> None:
        self.source, self.file, self.node, self.path = source, file, node, path
        if not isinstance(node.value, dict) and node.value not in (None, "", []):
            raise self.refusal("", "must be a map of keys and values")
        self.keys: list[str] = list(node.value or ())
        self._asked: set[str] = set()
        self._below: dict[KeyPath, Section] = {}

    def refusal(self, key: str | KeyPath, cause: str) -> Invalid:
        return refusal(self.file, cause, self._path(key))

    def warn(self, key: str | KeyPath, remark: str) -> None:
        self.source.warnings.append(f"{self.file}: {spell(self._path(key))} {remark}")

    def _path(self, key: str | KeyPath) -> KeyPath:
        return (*self.path, *(key if isinstance(key, tuple) else [key] if key else []))

    def peek(self, key: str) -> Any:
        """The value, for a look at its shape: maps and lists hold nodes."""
        self._asked.add(key)
        value = self.node.get(key).value
        return None if value == "" else value

    def has(self, key: str) -> bool:
        return self.peek(key) is not None

    def get(self, key: str, kind: Any = str, default: Any = None) -> Any:
        if not self.has(key):
            return default
        node = self.node.get(key)
        try:
            return _validate(kind, node.data())
        except ValidationError as error:
            wanted = error.errors()[0]["type"]
        # Where text is wanted, `8080` is text; where a number is wanted, `"3"` is a number.
        if wanted in ("int_type", "float_type") and isinstance(node.value, str):
            data = as_number(node.value)
        else:
            data = node.data(as_text=wanted == "string_type")
        try:
            return _validate(kind, data)
        except ValidationError as error:
            problem = error.errors()[0]
        cause = _CAUSES.get(problem["type"], problem["msg"].replace("Input should", "must"))
        raise self.refusal((key, *problem["loc"]), cause)

    def need(self, key: str, kind: Any = str) -> Any:
        if not self.has(key):
            near = self._nearest(key, set(self.keys) - self._asked)
            raise self.refusal(key, f"is missing (is {near} meant?)" if near else "is missing")
        return self.get(key, kind)

    def words(self, key: str) -> tuple[str, ...]:
        """A list of strings, or one string that stands for such a list."""
        if isinstance(self.peek(key), list):
            return self.get(key, tuple[str, ...])
        return (self.get(key),) if self.has(key) else ()

    def choice(self, key: str, options: tuple[str, ...], default: str | None = None) -> str:
        value = (self.get(key, str, default) or self.need(key)).lower()
        if value not in options:
            raise self.refusal(key, f"must be one of: {', '.join(options)}")
        return value

    def name(self, key: str, name: str) -> str:
        if not NAME.fullmatch(name):
            raise self.refusal(key, "must be 1 to 128 ASCII letters, digits, _ or -")
        return name

    def import_path(self, key: str) -> str:
        if not _IMPORT_PATH.fullmatch(path := self.need(key)):
            raise self.refusal(key, "must be a dotted import path, such as package.module.name")
        return path

    def fields(self, model: type[Part], *same: str, **spelled: str) -> dict[str, Any]:
        """The model's fields that are given here, under the `same` name or `spelled` otherwise."""
        return {
            field: self.need(key, _field_type(model, field))
            for field, key in ({name: name for name in same} | spelled).items()
            if self.has(key) or model.model_fields[field].is_required()
        }

    def build(self, model: type[P], **known: Any) -> P:
        """A model whose other fields are this map's keys."""
        rest = (field for field in model.model_fields if field not in known)
        return model(**self.fields(model, *rest), **known)

    def section(self, key: str, index: int | None = None) -> "Section":
        """The map under `key`, or at `index` of the list there. An absent one is empty."""
        self._asked.add(key)
        step: KeyPath = (key,) if index is None else (key, index)
        if step not in self._below:
            node = self.node.get(key) if index is None else self.node.get(key).value[index]
            self._below[step] = Section(self.source, self.file, node, (*self.path, *step))
        return self._below[step]

    def items(self, key: str) -> list[Node]:
        if not isinstance(items := self.peek(key), list | None):
            raise self.refusal(key, "must be a list")
        return items or []

    def unread(self) -> list[str]:
        return [key for key in self.keys if key not in self._asked]

    def rest(self) -> dict[str, Any]:
        """The values of all keys that are not yet read."""
        return {key: self.get(key, Any) for key in self.unread() if self.has(key)}

    def inert(self, *keys: str, remark: str = "has no effect") -> None:
        for key in keys:
            if self.has(key):
                self.warn(key, remark)

    def skip(self, key: str) -> None:
        """Warn of a whole entry once, and not of each key in it."""
        self._below.pop((key,), None)
        self.warn(key, "has no effect")

    def unenforceable(self, *keys: str) -> None:
        """Refuse a restriction that would otherwise be believed and not be there."""
        for key in keys:
            if self.peek(key):
                raise self.refusal(key, "cannot be enforced by this server; remove it")

    def close(self) -> None:
        """Warn of every key here and below that was not read."""
        absent = self._asked.difference(self.keys)
        for key in self.unread():
            near = self._nearest(key, absent) if len(self.source.warnings) < 100 else None
            hint = f" (is {near} meant?)" if near else ""
            self.warn((key,), f"is not a known key, and is ignored{hint}")
        for below in self._below.values():
            below.close()

    @staticmethod
    def _nearest(key: str, candidates: set[str]) -> str | None:
        lowered = {candidate.lower(): candidate for candidate in sorted(candidates)}
        matches = get_close_matches(key.lower()[:130], lowered, n=1, cutoff=0.8)
        return lowered[matches[0]] if matches else None
