"""Decodes the text files that people save, which are not always UTF-8."""

from typing import NamedTuple


class Text(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, charset: str = "") -> Text:
    """Uses the byte order mark, or else the first encoding that fits all of the bytes.

    UTF-8 comes before the declared `charset`, because many clients declare Latin-1 for every file.
    Statistical detectors are not used: they misread short texts, even in valid UTF-8.
    """
    from bs4.dammit import UnicodeDammit  # Slow to import.

    if not data:
        return Text("", "utf-8")
    first = charset if charset.startswith("utf") else "utf-8"  # UTF-16 can be valid UTF-8 too.
    candidates = [first, "utf-8", charset or "utf-8", "windows-1252", "latin-1"]
    found = UnicodeDammit(data, user_encodings=candidates)
    return Text(found.unicode_markup or "", found.original_encoding or "utf-8")
