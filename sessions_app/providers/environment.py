"""The providers that the server's environment variables define."""

import os
import re
from typing import Literal, NamedTuple

from sessions_app.agents.spec import Executor
from sessions_app.models import Provider

Vendor = Literal["openai", "anthropic"]

VENDOR_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
VENDOR_APIS = {"openai": Provider.Api.RESPONSES, "anthropic": Provider.Api.ANTHROPIC}
_NAMED = re.compile(r"OMNIGENT_PROVIDER_(.+)_(?:API_KEY|BASE_URL)")


class Variables(NamedTuple):
    prefix: str
    base_url: str
    api_key: str

    @property
    def are_set(self) -> bool:
        return bool(self.base_url or self.api_key)


def slug(name: str) -> str:
    """Names that lead to the same variables have the same slug, and so the same restrictions."""
    return _variable_name(name).lower().replace("_", "-")


def vendor_of(executor: Executor) -> Vendor | None:
    """Whose API the harness calls. None for an ACP agent, which may call either."""
    if executor.harness.partition(":")[0] == "acp":
        return None
    return "anthropic" if executor.harness in ("anthropic", "claude-sdk") else "openai"


def of_vendor(vendor: str) -> Variables:
    """Such as OPENAI_API_KEY."""
    return _read(vendor.upper())


def of_name(name: str) -> Variables:
    """Such as OMNIGENT_PROVIDER_LAB_API_KEY."""
    return _read(f"OMNIGENT_PROVIDER_{_variable_name(name)}")


def of_executor(executor: Executor, vendor: str) -> Variables:
    """The variables that a resolved executor's calls to `vendor` fall back on."""
    return of_name(executor.provider) if executor.provider else of_vendor(vendor)


def variables(name: str) -> Variables:
    """The variables that `auth: {type: provider, name: ...}` leads to."""
    named = of_name(name)
    return of_vendor(slug(name)) if slug(name) in VENDOR_URLS and not named.are_set else named


def slugs() -> list[str]:
    named = sorted(slug(found[1]) for found in map(_NAMED.fullmatch, list(os.environ)) if found)
    return [each for each in dict.fromkeys([*VENDOR_URLS, *named]) if variables(each).are_set]


def unsaved_provider(name: str) -> Provider:
    """A provider from the environment has no row until something must be stored about it."""
    return Provider(name=slug(name), slug=slug(name), from_environment=True)


def normalize_url(url: str, vendor: str) -> str:
    """Anthropic's paths begin with `/v1`, and people write its URL with or without that."""
    url = url.strip().rstrip("/")
    return url.removesuffix("/v1") if vendor == "anthropic" else url


def _variable_name(name: str) -> str:
    return re.sub(r"\W", "_", name).upper()


def _read(prefix: str) -> Variables:
    url, key = (os.environ.get(f"{prefix}_{each}", "").strip() for each in ("BASE_URL", "API_KEY"))
    return Variables(prefix, url, key)
