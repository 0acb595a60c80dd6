"""Answers as JSON."""

from typing import Any

from pydantic_core import to_json
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import JSONRenderer


class QuickJson(JSONRenderer):
    """Encoding is much of the time that a long page takes, and pydantic's is the faster."""

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else to_json(data, inf_nan_mode="null")


class AlwaysJson(DefaultContentNegotiation):
    """Clients ask for streams and files by their own types, and still get errors as JSON."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type
