"""For `harness: default`, a model's name and the keys at hand choose the provider."""

import pytest

from omnigent.core.errors import NotConfigured
from sessions_app.models import Provider
from sessions_app.providers.resolution import Candidate, provider_for

PROVIDERS = {
    "gpt": {"api": Provider.Api.RESPONSES},
    "claude": {"api": Provider.Api.ANTHROPIC},
    "lab": {"api": Provider.Api.CHAT_COMPLETIONS, "base_url": "http://lab.test/v1"},
    "priced": {"api": Provider.Api.RESPONSES, "prices": {"gpt-5": {"input": 1, "output": 1}}},
}


def among(names):
    return [Candidate(Provider(name=name, slug=name, **PROVIDERS[name])) for name in names.split()]


@pytest.mark.parametrize(
    ("model", "at_hand", "chosen"),
    [
        ("claude-opus-4", "gpt lab claude", "claude"),
        ("o3", "claude lab gpt", "gpt"),
        ("claude-opus-4", "gpt lab", "lab"),
        ("gpt-oss-20b", "gpt claude lab", "lab"),
        ("ft:gpt-4o:mine", "claude gpt", "gpt"),
        ("gpt-5", "gpt priced", "priced"),
    ],
)
def test_the_likeliest_provider_is_chosen(model, at_hand, chosen):
    assert provider_for(model, among(at_hand)).candidate.provider.name == chosen


def test_one_vendor_is_never_asked_for_the_others_model():
    with pytest.raises(NotConfigured, match="Set ANTHROPIC_API_KEY"):
        provider_for("claude-opus-4", among("gpt"))
