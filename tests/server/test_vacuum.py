"""Getting the space back after deleting."""

from tests.support.api import message, ok


def test_vacuum_shrinks_the_database_of_a_running_server(own_server):
    server = own_server().start()

    def mebibytes():
        return sum(file.stat().st_size for file in server.data.glob("omnigent.sqlite3*")) / 2**20

    with server.api() as api:
        kept = api.start({"name": "a", "prompt": "p", "executor": {"harness": "scripted"}})
        items = [message("long " * 20_000)] * 60
        ok(api.delete(api.create(agent_id=kept.get()["agent_id"], initial_items=items).path))
        assert mebibytes() > 6

        done = server.manage("vacuum")

        assert done.returncode == 0, done.stderr
        assert mebibytes() < 2
        assert kept.ask("Hi.")
