"""The files of one agent, with size limits that apply to all of them together."""

import re
from bisect import bisect_left

from omnigent.core.text import clean
from sessions_app.agents.document import Node, parse, refusal

MAX_FILE_BYTES = 2**20
MAX_PARSED_CHARACTERS = 2 * 2**20
MAX_CHARACTERS = 8 * 2**20
MAX_VALUES = 50_000


class Source:
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        self.warnings: list[str] = []
        self._paths = sorted(files)
        self._parsed: dict[str, Node] = {}
        self._values = self._characters = self._parsed_characters = 0

    def under(self, folder: str, pattern: str = ".+") -> list[str]:
        """Lists the paths in `folder` ("" or ending in a slash) whose rest matches `pattern`."""
        start, end = (bisect_left(self._paths, edge) for edge in (folder, folder + "\U0010ffff"))
        fits = re.compile(pattern, re.DOTALL).fullmatch
        return [path for path in self._paths[start:end] if fits(path, len(folder))]

    def text(self, file: str) -> str:
        if len(self.files[file]) > MAX_FILE_BYTES:
            raise refusal(file, f"is larger than {MAX_FILE_BYTES >> 20} MiB")
        try:
            text = self.files[file].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise refusal(file, f"line {line} is not UTF-8 text; save the file as UTF-8") from None
        self.count_usage(file, characters=len(text))
        return text

    def normalized_text(self, file: str) -> str:
        return clean(re.sub(r"\r\n?", "\n", self.text(file)))

    def yaml(self, file: str, text: str | None = None) -> Node:
        """Parse the file, or `text` that was taken from it."""
        if file not in self._parsed:
            text = self.text(file) if text is None else text
            self.count_usage(file, parsed=len(text))
            self._parsed[file] = parse(self, file, text)
        return self._parsed[file]

    def count_usage(
        self, file: str, *, values: int = 0, characters: int = 0, parsed: int = 0
    ) -> None:
        self._values += values
        self._characters += characters
        self._parsed_characters += parsed
        if self._parsed_characters > MAX_PARSED_CHARACTERS:
            size = MAX_PARSED_CHARACTERS >> 20
            raise refusal(file, f"the agent has over {size} MiB of YAML and Python")
        if self._values > MAX_VALUES:
            raise refusal(file, f"the agent has over {MAX_VALUES:,} YAML values, aliases expanded")
        if self._characters > MAX_CHARACTERS:
            raise refusal(file, f"the agent has over {MAX_CHARACTERS >> 20} MiB of text in all")
