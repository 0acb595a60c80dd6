"""Decodes the text files that people save, which are not always UTF-8."""

import codecs
from typing import NamedTuple

_FALLBACKS = ("windows-1252", "latin-1")


class Text(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, charset: str = "") -> Text:
    """Uses the byte order mark, or else the first encoding that fits all of the bytes.

    UTF-8 comes before the declared `charset`, because many clients declare Latin-1 for every file.
    Text that is mostly UTF-8 is read as that before it is taken for Windows-1252, and its stray
    bytes become U+FFFD. Statistical detectors are not used: they misread short texts, even in
    valid UTF-8.
    """
    from bs4.dammit import UnicodeDammit  # Slow to import.

    if not data:
        return Text("", "utf-8")
    first = charset if charset.startswith("utf") else "utf-8"  # UTF-16 can be valid UTF-8 too.
    candidates = [first, "utf-8", charset or "utf-8", *_FALLBACKS]
    found = UnicodeDammit(data, user_encodings=candidates)
    if found.original_encoding in _FALLBACKS and _is_mostly_utf8(data):
        return Text(data.decode("utf-8-sig", "replace"), "utf-8")
    return Text(found.unicode_markup or "", found.original_encoding or "utf-8")


def _is_mostly_utf8(data: bytes) -> bool:
    """Text in another encoding seldom has a valid multi-byte sequence of UTF-8 by chance."""
    valid = data.decode(errors="ignore")
    non_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid = len(data.decode(errors="replace")) - len(valid)
    return non_ascii >= invalid or data.startswith(codecs.BOM_UTF8)
