"""Where a model call goes, and with which key."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from runners.harnesses.base import ModelError
from sessions_app.agents.spec import Executor

Vendor = Literal["openai", "anthropic"]

VENDOR_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
NO_KEY = "no-key"  # The clients insist on one, and a local server takes any.


@dataclass(frozen=True)
class Endpoint:
    vendor: Vendor  # Whose client speaks to it.
    url: str
    key: str = field(repr=False)
    provider: str  # What usage reports and errors call it.
    public_only: bool
    ambient: bool  # The server's account with the vendor: its organisation and headers apply.


def endpoint_for(executor: Executor, vendor: Vendor, trusted: bool) -> Endpoint:
    """The agent's own credentials, else the server's. A server's key goes to its own URL alone."""
    prefix = vendor.upper()
    if executor.provider:
        prefix = "OMNIGENT_PROVIDER_" + re.sub(r"\W", "_", executor.provider).upper()
    server_url = os.environ.get(f"{prefix}_BASE_URL", "").strip()
    server_key = os.environ.get(f"{prefix}_API_KEY", "").strip()

    own_url = _tidy(server_url or VENDOR_URLS[vendor], vendor)
    url = _tidy(executor.base_url, vendor) if executor.base_url else own_url
    ours = url == own_url
    key = (executor.api_key or "").strip() or (server_key if ours else "")
    if not key and ours and not server_url:
        raise ModelError(
            "harness_not_configured",
            f"There is no API key for the model {executor.model!r}. Set {prefix}_API_KEY (or "
            f"{prefix}_BASE_URL) in the server's environment, or executor.auth in the agent file.",
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelError(
            "harness_not_configured",
            f"The API key for the model {executor.model!r} holds a character that no key has. "
            "Copy it again.",
        )
    host = _host(url)
    return Endpoint(
        vendor,
        url,
        key or NO_KEY,
        provider=executor.provider or (vendor if url == VENDOR_URLS[vendor] else host),
        public_only=not (ours or trusted),
        ambient=ours and not executor.api_key and not executor.provider,
    )


def _tidy(url: str, vendor: Vendor) -> str:
    """Anthropic's client adds `/v1` itself, and people write it either way."""
    url = url.strip().rstrip("/")
    return url.removesuffix("/v1") if vendor == "anthropic" else url


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise ModelError(
        "harness_not_configured", "The model's base URL must be like https://host[:port]/path."
    )
