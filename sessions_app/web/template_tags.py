"""How pages show icons, amounts and times. Every template has these without `load`."""

from datetime import datetime

from django import template
from django.core.paginator import Page
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html

from sessions_app.web import actions, markdown

register = template.Library()

# The pages whose link in the top bar has another address.
NAV_ENTRY = {"sessions": "", "approve": "", "secrets": "providers", "allowed-hosts": "providers"}


@register.simple_tag
def icon(name: str) -> str:
    sprite = static("icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag
def seen(*state: object) -> str:
    """The state that a form acts on, for `actions.require_unchanged`."""
    return format_html('<input type="hidden" name="seen" value="{}">', actions.seen_value(*state))


@register.simple_tag
def cut_notice(rows: object) -> str:
    """Says so if `rows` is only the first page of a `Paginator`."""
    if not (isinstance(rows, Page) and rows.has_next()):
        return ""
    counts = f"{len(rows):,}", f"{rows.paginator.count:,}"
    return format_html('<p class="helptext cut">Showing {} of {}.</p>', *counts)


@register.filter
def money(dollars: float | None) -> str:
    if not isinstance(dollars, int | float):
        return "–"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:,.2f}"


@register.filter
def compact(number: int) -> str:
    """1234 as 1.2k."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.{1 if number < size * 99.95 else 0}f}{unit}"
    return str(number)


@register.filter
def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    moment, words = timezone.localtime(moment), "just now"
    for size, unit in ((60, "min"), (3600, "h"), (86400, "d")):
        if seconds >= size:
            words = f"{seconds // size:.0f} {unit} ago"
    if seconds > 30 * 86400:
        words = f"{moment.day} {moment:%b %Y}"
    exact = f"{moment:%Y-%m-%d %H:%M %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, url: str, label: str, symbol: str = "") -> str:
    """On a phone, a link with a `symbol` shows only that icon."""
    section = context.request.path.split("/")[1]
    current = url.strip("/") == NAV_ENTRY.get(section, section)
    if symbol:
        label = format_html("{}<span>{}</span>", icon(symbol), label)
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, str(current).lower(), label)


register.filter("markdown", markdown.render_cached)
