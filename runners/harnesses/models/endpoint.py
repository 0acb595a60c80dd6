"""Where a model call goes, and with which key."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from omnigent import __version__
from runners.harnesses.base import ModelError
from sessions_app.agents.spec import Executor
from sessions_app.providers import environment
from sessions_app.providers.environment import VENDOR_URLS, Vendor, normalize_url
from sessions_app.providers.resolved import ResolvedExecutor

NO_KEY = "no-key"  # A local server accepts any key, and some require the header.
ANTHROPIC_VERSION = "2026-10-21"
COMMON_HEADERS = {
    "accept": "application/json",  # As the vendors' clients say, also for a stream.
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": f"omnigent-django/{__version__}",
}
OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Endpoint:
    vendor: Vendor  # Whose API it is.
    url: str
    key: str = field(repr=False)
    provider: str  # What usage reports and errors call it.
    public_only: bool
    ambient: bool  # The server's account with the vendor: its organisation and headers apply.

    def headers(self) -> dict[str, str]:
        own = {"authorization": f"Bearer {self.key}"}
        if self.vendor == "anthropic":
            own["anthropic-version"] = ANTHROPIC_VERSION
        return COMMON_HEADERS | own | (_account_headers(self.vendor) if self.ambient else {})


def _account_headers(vendor: Vendor) -> dict[str, str]:
    """From the environment variables that the vendor's own client reads."""
    variables = OPENAI_ACCOUNT if vendor == "openai" else {}
    headers = {name: os.environ[each] for name, each in variables.items() if each in os.environ}
    for line in os.environ.get(f"{vendor.upper()}_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def endpoint_for(executor: Executor, vendor: Vendor, trusted: bool) -> Endpoint:
    """The agent's own credentials, else the server's. A server's key goes to its own URL alone."""
    if isinstance(executor, ResolvedExecutor) and executor.is_stored:
        url, key = normalize_url(str(executor.base_url), vendor), executor.api_key or NO_KEY
        return Endpoint(
            vendor, url, key, str(executor.provider), not executor.may_be_private, False
        )
    name = executor.provider
    prefix, server_url, server_key = environment.of_executor(executor, vendor)

    default_url = normalize_url(server_url or VENDOR_URLS[vendor], vendor)
    url = normalize_url(executor.base_url, vendor) if executor.base_url else default_url
    is_default = url == default_url
    key = (executor.api_key or "").strip() or (server_key if is_default else "")
    if not key and is_default and not server_url:
        raise ModelError(
            "harness_not_configured",
            f"There is no API key for the model {executor.model!r}. Set {prefix}_API_KEY (or "
            f"{prefix}_BASE_URL) in the server's environment, or executor.auth in the agent file, "
            f"or add a provider named {name or vendor} on the Providers page.",
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelError(
            "harness_not_configured",
            f"The API key for the model {executor.model!r} contains an invalid character. "
            "Copy it again.",
        )
    host = _host(url)
    return Endpoint(
        vendor,
        url,
        key or NO_KEY,
        provider=executor.provider or (vendor if url == VENDOR_URLS[vendor] else host),
        public_only=not (is_default or trusted),
        ambient=is_default and not executor.api_key and not executor.provider,
    )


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
