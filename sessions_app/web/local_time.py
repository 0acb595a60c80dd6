"""A template backend that shows times in the browser's zone, which a script puts in a cookie.

The zone is active only while a template renders. Views and queries keep working in UTC, so a day of
spending is the same for everyone.
"""

from datetime import UTC, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest
from django.template.backends import django
from django.utils import timezone
from django.utils.safestring import SafeString

COOKIE = "time_zone"


class Templates(django.DjangoTemplates):
    def get_template(self, template_name: str) -> "_Template":
        return _Template(super().get_template(template_name).template, self)


class _Template(django.Template):
    def render(self, context: Any = None, request: HttpRequest | None = None) -> SafeString:
        with timezone.override(_zone(request) if request else timezone.get_current_timezone()):
            return super().render(context, request)


def _zone(request: HttpRequest) -> tzinfo:
    try:
        return ZoneInfo(request.COOKIES.get(COOKIE, "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC
