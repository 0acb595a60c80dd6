"""Threads borrow SQLite connections, and never get one that is still in use."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from omnigent.core.sqlite3 import base
from sessions_app.models import Runner
from sessions_app.observability import health

pytestmark = pytest.mark.django_db


@pytest.fixture
def new_wrapper(tmp_path, monkeypatch):
    """Each thread has a wrapper of its own. These are for a file, with an empty pool."""
    monkeypatch.setattr(base, "_idle", [])

    def make():
        wrapper = base.DatabaseWrapper(connection.settings_dict | {"NAME": tmp_path / "db"})
        wrapper.ensure_connection()
        return wrapper

    return make


def test_threads_that_take_turns_share_one_connection(new_wrapper):
    def work():
        wrapper = new_wrapper()
        used = wrapper.connection
        assert wrapper.execute_prepared("SELECT %s", [7]).fetchall() == [(7,)]
        wrapper.release()
        return used

    first = work()
    with ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(work).result() is first


def test_only_a_few_are_kept_after_a_burst(new_wrapper):
    for wrapper in [new_wrapper() for _ in range(20)]:
        wrapper.release()

    assert len(base._idle) == base.KEPT_IDLE


def test_one_with_unread_rows_is_not_lent(new_wrapper):
    wrapper = new_wrapper()
    cursor = wrapper.cursor()
    cursor.execute("SELECT 1 UNION SELECT 2 UNION SELECT 3")
    assert cursor.fetchone() == (1,)

    wrapper.release()

    assert cursor.fetchone() == (2,)
    wrapper.close_if_unusable_or_obsolete()
    assert wrapper.connection is None
    assert base._idle == []


def test_one_in_a_transaction_is_rolled_back_and_not_lent(new_wrapper):
    wrapper = new_wrapper()
    wrapper.execute_prepared("BEGIN", [])
    wrapper.execute_prepared("CREATE TABLE half (done)", [])

    wrapper.release()

    assert base._idle == []
    assert new_wrapper().introspection.table_names() == []


def test_one_that_has_failed_is_not_lent(new_wrapper):
    wrapper = new_wrapper()
    with pytest.raises(OperationalError), wrapper.cursor() as cursor:
        cursor.execute("SELECT * FROM missing")
    del cursor

    wrapper.close_if_unusable_or_obsolete()

    assert wrapper.connection is None
    assert base._idle == []


def test_a_thread_that_closes_its_connection_gives_it_back(new_wrapper):
    """As the thread of each parallel tool call does when it ends."""
    wrapper = new_wrapper()
    used = wrapper.connection

    wrapper.close()

    assert wrapper.connection is None
    assert new_wrapper().connection is used


def test_the_health_check_does_not_trust_a_pooled_connection(new_wrapper, monkeypatch):
    wrapper = new_wrapper()
    path = wrapper.settings_dict["NAME"]
    wrapper.execute_prepared(f"CREATE TABLE {Runner._meta.db_table} (id)", [])
    wrapper.release()
    monkeypatch.setitem(connection.settings_dict, "NAME", path)
    assert health.outcome(health.database, 5).ok
    new_wrapper().release()  # There is one in the pool, whatever the check has done with it.

    for file in path.parent.iterdir():
        file.unlink()

    assert not health.outcome(health.database, 5).ok


def test_a_database_that_was_moved_away_keeps_its_log(new_wrapper, monkeypatch):
    """SQLite creates a missing file, and then deletes the write-ahead log beside it as stale."""
    wrapper = new_wrapper()
    path = wrapper.settings_dict["NAME"]
    wrapper.execute_prepared("PRAGMA journal_mode=WAL", []).fetchall()
    wrapper.execute_prepared(f"CREATE TABLE {Runner._meta.db_table} (id)", [])
    monkeypatch.setitem(connection.settings_dict, "NAME", path)
    moved = path.rename(path.with_name("moved"))
    files = set(path.parent.iterdir())

    assert not health.outcome(health.database, 5).ok
    with pytest.raises(OperationalError, match="Put it back"):
        new_wrapper()

    assert set(path.parent.iterdir()) == files
    moved.rename(path)
    assert health.outcome(health.database, 5).ok
