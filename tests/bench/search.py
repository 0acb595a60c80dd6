"""How long a search takes among a million items: `make search`, or with `ARGS=--postgres`."""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from contextlib import closing
from importlib import import_module
from itertools import accumulate
from pathlib import Path

import psutil

from tests.support.api import ok
from tests.support.servers import Server

ITEMS_PER_SESSION, DISTINCT_MESSAGES, VOCABULARY = 40, 100_003, 50_000
LETTERS = "eeeeettttaaaooiinnsshhrrddllcumwfgypbvk"


def vocabulary():
    """Made-up words, most frequent first."""
    dice = random.Random(1)
    return ["".join(dice.choices(LETTERS, k=dice.randint(4, 9))) for _ in range(VOCABULARY)]


def fill(count):
    """Runs in a process of the server. One user owns all, and half of the items are messages."""
    from django.db import connection, transaction

    from omnigent.core.prepared import insert_all
    from sessions_app import content
    from sessions_app.accounts import users
    from sessions_app.models import Agent, Session
    from sessions_app.models.search import distinct_words

    (file,) = Path("sessions_app/migrations").glob("*_search_and_turn_phases.py")
    migration = import_module(f"sessions_app.migrations.{file.stem}")
    dice, words = random.Random(2), vocabulary()
    zipf = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    json_type = "jsonb" if connection.vendor == "postgresql" else "text"
    fields = {"owner": users.admin(), "agent": Agent.objects.first()}

    def session(number):
        """Every second one is a child of the one before it."""
        key, root, depth = str(number), str(number - number % 2), number % 2
        return Session(
            id=key, root_id=root, parent_id=root if depth else None, depth=depth, **fields
        )

    def message(number):
        text = " ".join(dice.choices(words, cum_weights=zipf, k=dice.randint(5, 45))).capitalize()
        return number, json.dumps(content.user_message(text)), distinct_words(text)

    with transaction.atomic(), connection.cursor() as cursor:
        for statement in migration.DROP_INDEX[connection.vendor]:  # Building it last is faster.
            cursor.execute(statement)
        insert_all([session(number) for number in range(count // ITEMS_PER_SESSION)])
        cursor.execute(
            f"CREATE TEMP TABLE texts (n integer PRIMARY KEY, data {json_type}, words text)"
        )
        cursor.executemany(
            "INSERT INTO texts VALUES (%s, %s, %s)", map(message, range(DISTINCT_MESSAGES))
        )
        cursor.execute(f"""
            WITH RECURSIVE numbers (i) AS (
                SELECT 0 UNION ALL SELECT i + 1 FROM numbers WHERE i + 1 < {count}
            )
            INSERT INTO sessions_app_item
                (seq, id, session_id, round, response_id, type, status, data, created_at)
            SELECT i + 1, CAST(i AS text), CAST(i / {ITEMS_PER_SESSION} AS text), 0, 'seed',
                CASE i % 2 WHEN 0 THEN 'message' ELSE 'native_tool' END, 'completed', data,
                CURRENT_TIMESTAMP
            FROM numbers CROSS JOIN texts WHERE n = i % {DISTINCT_MESSAGES}""")
        cursor.execute(f"""
            INSERT INTO sessions_app_searchtext (session_id, item_id, words)
            SELECT session_id, seq, words FROM sessions_app_item CROSS JOIN texts
            WHERE type = 'message' AND n = (seq - 1) % {DISTINCT_MESSAGES} ORDER BY seq""")
    with connection.cursor() as cursor:
        for statement in migration.CREATE_INDEX[connection.vendor]:
            cursor.execute(statement)
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have.


def cpu_ms(server):
    """Of the web process and the database's. Unlike the clock, it ignores other load."""
    processes = [psutil.Process(server.web.popen.pid)]
    if server.postgres:
        processes += psutil.Process(server.postgres.process.popen.pid).children()
    return 1000 * sum(sum(process.cpu_times()[:2]) for process in processes)


def timed(server, api, path, **query):
    """The median time of five requests, and their mean CPU time."""

    def once():
        start = time.perf_counter()
        assert api.get(path, params=query).is_success
        return 1000 * (time.perf_counter() - start)

    before = cpu_ms(server)
    median = statistics.median(once() for _ in range(5))
    return f"{median:.0f} ({(cpu_ms(server) - before) / 5:.0f})"


def report(server, api):
    words = vocabulary()
    queries = {
        "the commonest word": words[0],
        "the 100th word": words[99],
        "the 300th word": words[299],
        "the 1,000th word": words[999],
        "a rare word": words[30_000],
        "a word that is nowhere": "zqxjzq",
        "three common words": " ".join(words[20:23]),
        "three words of middling frequency": " ".join(words[400:403]),
        "a common and a rare word": f"{words[5]} {words[20_000]}",
        "two letters that are nowhere": "zq",
    }
    print("| Query | Results | API, ms (CPU) | Home, ms (CPU) |\n|---|---|---|---|")
    for name, text in queries.items():
        found = ok(api.get("/v1/sessions", params={"search_query": text}))
        count = f"{len(found['data'])}{'+' * found['has_more']}"
        times = (
            timed(server, api, "/v1/sessions", search_query=text),
            timed(server, api, "/", q=text),
        )
        print(f"| {name} | {count} | {' | '.join(times)} |", flush=True)
    print(f"Home with no search: {timed(server, api, '/')} ms")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    mode = "postgres" if options.postgres else "default"
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder), mode)) as server:
        assert server.manage("token").returncode == 0  # It sets the database up.
        code = f"from tests.bench.search import fill; fill({options.items})"
        filling = server.spawn("shell", "--no-imports", "--command", code)
        assert filling.popen.wait() == 0, filling.output
        with server.start().api() as api:
            report(server, api)


if __name__ == "__main__":
    main()
