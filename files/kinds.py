"""Which files a model can be given, and how large they may be."""

import codecs
import mimetypes
import re
from contextlib import suppress
from enum import Enum
from pathlib import PurePosixPath

from files import text
from omnigent.core.errors import TooLarge, UnsupportedType

MIB = 1 << 20
HEAD_BYTES = 4096
BINARY = "application/octet-stream"


class Kind(Enum):
    TEXT = "text"
    PDF = "PDF"
    IMAGE = "image"
    OTHER_IMAGE = "image of this type"
    OTHER = "file"


LIMITS = {
    Kind.TEXT: 10 * MIB,
    Kind.PDF: 20 * MIB,
    Kind.IMAGE: 50 * MIB,
    Kind.OTHER_IMAGE: 5 * MIB,
    Kind.OTHER: 50 * MIB,
}

_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]{1,100}/[a-z0-9.+-]{1,150}")
_TEXT_TYPE = re.compile(
    r"text/.*|application/(.*\+)?(x-)?(json|ndjson|jsonl|xml|yaml|toml|javascript|typescript|sh|sql)"
)
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/webp", "image/gif"}
_MIME_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine.
_MIME_TYPES.add_type("text/markdown", ".md")
_MIME_TYPES.add_type("image/webp", ".webp")
_CODE_FILE_NAME = re.compile(
    r"\.(bash|cc|cfg|conf|cpp|cs|csv|dart|diff|env|exs?|go|gradle|graphql|hpp|hs|ini|ipynb|java"
    r"|jsonl|jsx|kt|log|lua|markdown|mdx|ndjson|patch|php|proto|r|rb|rs|rst|scala|scss|sql"
    r"|svelte|swift|tex|tf|toml|tsx?|vue|ya?ml|zsh"
    r"|cmd|csh|eml|fish|ics|properties|ps[dm]?1|reg|srt|tcl|vb[as]?)|dockerfile|license|makefile|readme"
)
_BINARY_CHARACTER = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
# Python has codecs such as `unicode_escape` too. Latin-1 is left to Windows-1252, as in browsers.
_CHARSET = re.compile(
    r"utf-(16|32)-[bl]e|cp\d+|iso8859-(?!1$)\d+|(euc|koi8|mac|gb|big5|shift_jis|tis)[\w-]*"
)


def kind_of(content_type: str) -> Kind:
    if _TEXT_TYPE.fullmatch(content_type):
        return Kind.TEXT
    if content_type.startswith("image/"):
        return Kind.IMAGE if content_type in _IMAGE_TYPES else Kind.OTHER_IMAGE
    return Kind.PDF if content_type == "application/pdf" else Kind.OTHER


def content_type_of(name: str, declared: str | None) -> str:
    """The declared type if a model can read that, else what the name suggests.

    Browsers declare `.ts` as video and `.csv` as a spreadsheet, and many clients declare nothing.
    """
    declared = (declared or "").partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(declared):
        declared = BINARY
    if kind_of(declared) is not Kind.OTHER:
        return declared
    path = PurePosixPath(name.lower())
    guessed = _MIME_TYPES.types_map[True].get(path.suffix, BINARY)
    if kind_of(guessed) is not Kind.OTHER:
        return guessed
    return "text/plain" if _CODE_FILE_NAME.fullmatch(path.suffix or path.name) else declared


def charset_of(declared: str | None) -> str:
    """Returns the charset in a Content-Type, or "" unless it is one that files are saved in."""
    if found := re.search(r"charset=[\"']?([\w-]{1,40})", declared or "", re.IGNORECASE):
        with suppress(LookupError):
            name = codecs.lookup(found[1]).name
            return name if _CHARSET.fullmatch(name) else ""
    return ""


def is_unknown(name: str, content_type: str) -> bool:
    """Whether neither its type nor its name says what is in a file."""
    suffix = PurePosixPath(name.lower()).suffix
    return kind_of(content_type) is Kind.OTHER and suffix not in _MIME_TYPES.types_map[True]


def looks_like_text(head: bytes) -> bool:
    """Judges a file of unknown type by its first bytes."""
    return bool(head) and not _BINARY_CHARACTER.search(text.decode(head).text)


def check(name: str, content_type: str, size: int, *, any_type: bool = False) -> None:
    kind = kind_of(content_type)
    if kind is Kind.OTHER and not any_type:
        raise UnsupportedType(
            f"{name}: a model cannot read {content_type}. Attach text, code, an image or a PDF."
        )
    if size > LIMITS[kind]:
        raise TooLarge(
            f"{name} has {size} bytes; the limit for a {kind.value} is {LIMITS[kind] // MIB} MiB."
        )
