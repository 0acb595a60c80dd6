import asyncio
import threading

import httpx2
import pytest

from omnigent.core import addresses
from omnigent.core.abort import Abort
from tests.support.model import Reply, ScriptedModel

BODY = {"model": "m", "input": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def server():
    with ScriptedModel() as server:
        yield server


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1"
    private += " :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert not [address for address in private.split() if addresses.is_public(address)]
    assert all(map(addresses.is_public, ["11.0.0.1", "2600::1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_host_is_refused_however_it_is_spelled(server, host):
    url = server.url.replace("127.0.0.1", host)
    with pytest.raises(addresses.PrivateAddress):
        addresses.client(public_only=True).post(url)
    with pytest.raises(addresses.PrivateAddress):
        asyncio.run(addresses.async_client(public_only=True).post(url))
    assert server.connections == 0


def test_a_redirect_is_checked_too(server, monkeypatch):
    verdicts = iter([True, False])  # The first server stands in for a public one.
    monkeypatch.setattr(addresses, "is_public", lambda address: next(verdicts))
    with ScriptedModel() as inner:
        server.script("m", Reply(status=307, headers={"Location": inner.url}))
        with (
            addresses.client(public_only=True, follow_redirects=True) as client,
            pytest.raises(addresses.PrivateAddress),
        ):
            client.post(f"{server.url}/responses", json=BODY)
        assert server.connections == 1
        assert inner.connections == 0


def test_a_watch_bounds_the_whole_request(server):
    server.script("m", Reply("slow", stall=threading.Event()))
    with (
        addresses.client(public_only=False, timeout=None) as client,
        addresses.watch(Abort(), 0.2),
        pytest.raises(httpx2.ReadTimeout),
    ):
        client.post(f"{server.url}/responses", json=BODY)
