"""A model's Markdown as HTML that can run nothing and load nothing."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_MARKDOWN = 200_000
MAX_HIGHLIGHTED = 30_000
ATTRIBUTES = {"a": {"href", "title"}, "ol": {"start"}, "span": {"class"}}
COPY = '<button class="small quiet" data-copy>Copy</button>'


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
    """Whether it can stand under an `##` heading of a file that any viewer shows.

    It has no HTML, no image and no heading of that rank, and leaves no block open.
    """
    from markdown_it import MarkdownIt

    if len(text) > MAX_MARKDOWN:
        return False
    *blocks, last = MarkdownIt().parse(f"{text}\n\n***")
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    live = any(each.type.startswith("html") or each.tag in ("img", "h1", "h2") for each in tokens)
    return last.type == "hr" and not live


def settled_lines(text: str) -> int:
    """How many lines of a growing text are blocks that what follows cannot change."""
    blocks = _parser().parse(text[:MAX_MARKDOWN])
    starts = [block.map[0] for block in blocks if block.level == 0 and block.map]
    return starts[-2] if len(starts) > 1 else 0  # The last may yet join the one before it.


def highlighted(code: str, language: str) -> str:
    """`code` as HTML, or nothing if it cannot be coloured."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    if len(code) > MAX_HIGHLIGHTED or language.lower() not in _languages():
        return ""
    lexer = get_lexer_by_name(language, stripnl=False)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="t-"))


@cache
def _languages() -> frozenset[str]:
    """Asking Pygments for any other name makes it search every installed package."""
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
