"""A YAML map in an agent file, read key by key so that each error can name its file and key."""

import json
import re
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from omnigent.core.errors import Invalid
from sessions_app.agents.document import KeyPath, Node, as_number, format_path, refusal
from sessions_app.agents.source import Source
from sessions_app.agents.spec import FrozenModel

P = TypeVar("P", bound=FrozenModel)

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
def _field_type(model: type[FrozenModel], field: str) -> Any:
    info = model.model_fields[field]
    return Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation


class Section:
    """A key that is null or "" counts as absent. Keys that are never read become warnings."""

    def __init__(self, source: Source, file: str, node: Node, path: KeyPath = ()) -> None:
        self.source, self.file, self.node, self.path = source, file, node, path
        if not isinstance(node.value, dict) and node.value not in (None, "", []):
            raise self.refusal("", "must be a map of keys and values")
        self.keys: list[str] = list(node.value or ())
        self._read_keys: set[str] = set()
        self._subsections: dict[KeyPath, Section] = {}

    def refusal(self, key: str | KeyPath, cause: str) -> Invalid:
        return refusal(self.file, cause, self._path(key))

    def warn(self, key: str | KeyPath, remark: str) -> None:
        self.source.warnings.append(f"{self.file}: {format_path(self._path(key))} {remark}")

    def _path(self, key: str | KeyPath) -> KeyPath:
        return (*self.path, *(key if isinstance(key, tuple) else [key] if key else []))

    def peek(self, key: str) -> Any:
        """Returns the unvalidated value. A map or a list contains nodes."""
        self._read_keys.add(key)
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

    def require(self, key: str, kind: Any = str) -> Any:
        if not self.has(key):
            near = self._nearest(key, set(self.keys) - self._read_keys)
            raise self.refusal(key, f"is missing (is {near} meant?)" if near else "is missing")
        return self.get(key, kind)

    def strings(self, key: str) -> tuple[str, ...]:
        """Returns a list of strings. A single string counts as a list of one."""
        if isinstance(self.peek(key), list):
            return self.get(key, tuple[str, ...])
        return (self.get(key),) if self.has(key) else ()

    def choice(self, key: str, options: tuple[str, ...], default: str | None = None) -> str:
        value = (self.get(key, str, default) or self.require(key)).lower()
        if value not in options:
            raise self.refusal(key, f"must be one of: {', '.join(options)}")
        return value

    def name(self, key: str, name: str) -> str:
        if not NAME.fullmatch(name):
            raise self.refusal(key, "must be 1 to 128 ASCII letters, digits, _ or -")
        return name

    def import_path(self, key: str) -> str:
        if not _IMPORT_PATH.fullmatch(path := self.require(key)):
            raise self.refusal(key, "must be a dotted import path, such as package.module.name")
        return path

    def fields(self, model: type[FrozenModel], *same: str, **renamed: str) -> dict[str, Any]:
        """Reads fields of `model`. `renamed` maps a field to its key, where the two differ."""
        return {
            field: self.require(key, _field_type(model, field))
            for field, key in ({name: name for name in same} | renamed).items()
            if self.has(key) or model.model_fields[field].is_required()
        }

    def build(self, model: type[P], **known: Any) -> P:
        """Builds `model` from `known`, and reads its other fields from this map."""
        rest = (field for field in model.model_fields if field not in known)
        return model(**self.fields(model, *rest), **known)

    def section(self, key: str, index: int | None = None) -> "Section":
        """Returns the map under `key`, or at `index` of the list there. It is empty if absent."""
        self._read_keys.add(key)
        step: KeyPath = (key,) if index is None else (key, index)
        if step not in self._subsections:
            node = self.node.get(key) if index is None else self.node.get(key).value[index]
            self._subsections[step] = Section(self.source, self.file, node, (*self.path, *step))
        return self._subsections[step]

    def items(self, key: str) -> list[Node]:
        if not isinstance(items := self.peek(key), list | None):
            raise self.refusal(key, "must be a list")
        return items or []

    def unread(self) -> list[str]:
        return [key for key in self.keys if key not in self._read_keys]

    def rest(self) -> dict[str, Any]:
        """Returns the values of all keys that have not been read."""
        return {key: self.get(key, Any) for key in self.unread() if self.has(key)}

    def warn_if_set(self, *keys: str, remark: str = "has no effect") -> None:
        for key in keys:
            if self.has(key):
                self.warn(key, remark)

    def skip(self, key: str) -> None:
        """Warns once about a whole entry, instead of about each key in it."""
        self._subsections.pop((key,), None)
        self.warn(key, "has no effect")

    def refuse_if_set(self, *keys: str) -> None:
        """Refuses restrictions that this server cannot enforce, so that nobody relies on them."""
        for key in keys:
            if self.peek(key):
                raise self.refusal(key, "cannot be enforced by this server; remove it")

    def warn_unknown_keys(self) -> None:
        """Warns about every key in this map, at any depth, that was never read."""
        absent = self._read_keys.difference(self.keys)
        for key in self.unread():
            near = self._nearest(key, absent) if len(self.source.warnings) < 100 else None
            hint = f" (is {near} meant?)" if near else ""
            self.warn((key,), f"is not a known key, and is ignored{hint}")
        for below in self._subsections.values():
            below.warn_unknown_keys()

    @staticmethod
    def _nearest(key: str, candidates: set[str]) -> str | None:
        lowered = {candidate.lower(): candidate for candidate in sorted(candidates)}
        matches = get_close_matches(key.lower()[:130], lowered, n=1, cutoff=0.8)
        return lowered[matches[0]] if matches else None
