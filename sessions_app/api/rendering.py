"""Renders responses as JSON."""

from typing import Any

from pydantic_core import to_json
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import JSONRenderer


class FastJsonRenderer(JSONRenderer):
    """Uses pydantic's faster encoder, because encoding takes much of a long list's time."""

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else to_json(data, inf_nan_mode="null")


class JsonOnlyNegotiation(DefaultContentNegotiation):
    """Ignores `Accept`, so that a request for a stream or a file still gets errors as JSON."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type
