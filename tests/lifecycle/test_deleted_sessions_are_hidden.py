"""A deletion or a fork that the database interrupts shows nothing, and is finished later."""

from threading import Event

from sessions_app.lifecycle.stopping import BATCH
from tests.support.agents import calls, send
from tests.support.api import message, ok
from tests.support.database import failing_writes, rows
from tests.support.model import Reply
from tests.support.waiting import until


def stored(server, table):
    return len(rows(server, f"SELECT 1 FROM sessions_app_{table}"))


def test_a_deleted_tree_is_on_no_route_while_its_rows_remain(own_server, actor):
    server, hold = own_server().start(), Event()
    scout = actor("scout").always(Reply("Dug.", hold=hold))
    lead = actor("lead", tools={"scout": scout})
    lead.says(calls(*(send("scout", "Dig.") for _ in range(3 * BATCH))))
    with server.api() as api:
        root = api.start(lead.file)
        root.send("Go.")
        child = root.children(3 * BATCH)[0]
        lists = ["/", "/usage", "/v1/usage", "/v1/sessions", "/v1/sessions?search_query=Go"]
        lists += [f"/admin/sessions_app/{name}/" for name in ("session", "item", "turn", "usage")]
        shown = [path for path in lists if root.id in api.get(path).text]
        assert {"/", "/v1/usage", "/v1/sessions"} <= set(shown)

        with failing_writes(server, "DELETE", "event"):
            ok(api.delete(root.path))

            assert stored(server, "session") == 3 * BATCH + 1
            assert [path for path in shown if root.id in api.get(path).text] == []
            for session in (root, child):
                for route in ("", "/items", "/child_sessions", "/stream", "/resources/files"):
                    assert api.get(session.path + route).status_code == 404
                assert api.get(f"/sessions/{session.id}").status_code == 404
                assert session.post("/events", message("More.")).status_code == 404
                assert session.post("/fork", {}).status_code == 404
                assert api.delete(session.path).status_code == 404
            hold.set()
            server.stop()
        server.start()

        until(lambda: stored(server, "session") == 0, "the sweep")
        assert stored(server, "item") == 0


def test_a_fork_that_fails_leaves_nothing_and_frees_its_key(own_server, actor):
    server, key = own_server().start(), {"Idempotency-Key": "fork"}
    with server.api() as api:
        history = [message(f"Line {number}") for number in range(600)]
        source = api.create(
            agent_id=api.start(actor().file).get()["agent_id"], initial_items=history
        )

        with failing_writes(server, "INSERT", "item", "NEW.data LIKE '%Line 599%'"):
            assert api.post(f"{source.path}/fork", json={}, headers=key).status_code == 503
        assert stored(server, "session") == 2
        assert stored(server, "item") == 600

        first, again = (ok(api.post(f"{source.path}/fork", json={}, headers=key)) for _ in range(2))
        assert first == again
        assert stored(server, "item") == 1200
