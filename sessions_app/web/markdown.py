"""A model's Markdown as HTML that can run nothing and load nothing."""

import hashlib
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_MARKDOWN = 200_000
MAX_HIGHLIGHTED = 30_000
CACHE_CHARS = 32_000_000
ATTRIBUTES = {"a": {"href", "title"}, "ol": {"start"}, "span": {"class"}}
COPY = '<button class="small quiet" data-copy>Copy</button>'

_rendered: LRUCache[bytes, SafeString] = LRUCache(CACHE_CHARS, lambda html: len(html) + 200)
_rendered_lock = threading.Lock()


def cached(text: str) -> SafeString | None:
    """The HTML of a text that this process has rendered lately."""
    with _rendered_lock:
        return _rendered.get(_key(text))


def render_cached(text: str) -> SafeString:
    """`render` for a stored text, which will be shown again."""
    if (html := cached(text)) is None:
        html = render(text)
        if len(text) <= MAX_MARKDOWN:
            with _rendered_lock:
                _rendered[_key(text)] = html
    return html


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def render(text: str) -> SafeString:
    import nh3

    if len(text) > MAX_MARKDOWN:
        return format_html("<pre>{}</pre>", text)
    html = nh3.clean(
        _parser().render(text),
        tags=nh3.ALLOWED_TAGS - {"img"},
        attributes=ATTRIBUTES,
        url_schemes={"http", "https", "mailto"},
    )
    html = html.replace("<pre>", f'<div class="code" data-copyable>{COPY}<pre>')
    html = html.replace("<table>", '<table tabindex="0">')  # It may scroll.
    return mark_safe(html.replace("</pre>", "</pre></div>"))


def is_inert(text: str) -> bool:
    """Whether the text is safe to export as it is, under an `##` heading.

    It must have no HTML, no image and no heading of level 1 or 2, and leave no block open.
    """
    from markdown_it import MarkdownIt

    if len(text) > MAX_MARKDOWN:
        return False
    *blocks, last = MarkdownIt().parse(f"{text}\n\n***")
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    live = any(each.type.startswith("html") or each.tag in ("img", "h1", "h2") for each in tokens)
    return last.type == "hr" and not live


def settled_lines(text: str) -> int:
    """How many leading lines of a growing text will render the same whatever is appended."""
    blocks = _parser().parse(text[:MAX_MARKDOWN])
    starts = [block.map[0] for block in blocks if block.level == 0 and block.map]
    return starts[-2] if len(starts) > 1 else 0  # The last may yet join the one before it.


def highlighted(code: str, language: str) -> str:
    """`code` as HTML, or an empty string if it cannot be highlighted."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    if len(code) > MAX_HIGHLIGHTED or language.lower() not in _languages():
        return ""
    lexer = get_lexer_by_name(language, stripnl=False)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="t-"))


@cache
def _languages() -> frozenset[str]:
    """The built-in lexers. For any other name, Pygments would search every installed package."""
    from pygments.lexers import get_all_lexers

    return frozenset(name for _, names, *_ in get_all_lexers(plugins=False) for name in names)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    options = {"highlight": lambda code, language, _: highlighted(code, language), "breaks": True}
    parser = MarkdownIt("js-default", options)
    parser.add_render_rule("image", _image_as_link)
    return parser


def _image_as_link(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    image = tokens[index]
    return format_html(
        '<a href="{}">Image: {}</a>', image.attrs["src"], image.content or image.attrs["src"]
    )
