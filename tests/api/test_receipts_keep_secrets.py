"""A stored receipt tells nothing about its request to someone without the server's key."""

import pytest
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.test import APIRequestFactory

from omnigent.core.errors import Conflict
from sessions_app.accounts import users
from sessions_app.api import idempotency
from sessions_app.models import Receipt

pytestmark = pytest.mark.django_db(transaction=True)


def post(key, api_key="hunter2"):
    body = {"api_key": api_key}
    sent = APIRequestFactory().post("/v1/providers", body, "json", HTTP_IDEMPOTENCY_KEY=key)
    request = Request(sent, [JSONParser()])
    request.user = users.admin()
    return idempotency.once(request, lambda: Response({"made": Receipt.objects.count()}))


def test_a_right_guess_on_another_server_gives_another_digest(settings):
    post("real")
    settings.SECRET_KEY = "the guesser's own"
    post("guess")

    real, guess = (digest[-32:] for digest in Receipt.objects.values_list("digest", flat=True))
    assert real != guess


def test_a_retry_gets_its_answer_after_a_key_rotation(settings):
    first = post("one")
    with pytest.raises(Conflict, match="another request"):
        post("one", api_key="other")
    settings.SECRET_KEY = "a new key"

    retry = post("one")

    assert retry["Idempotent-Replayed"] == "true"
    assert retry.content == first.content
