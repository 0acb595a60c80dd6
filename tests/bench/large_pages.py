"""How fast large sessions open, and how they stream: `pytest -s tests/bench/large_pages.py`."""

import json
import statistics
import time
from threading import Event

import pytest
from playwright.sync_api import expect

from sessions_app.accounts import users
from sessions_app.content import assistant_message
from sessions_app.coordination import backfill
from sessions_app.lifecycle import sessions
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Agent, Item
from tests.bench.growth import cpu_ms, peak_mib
from tests.support.agents import calls, send
from tests.support.api import message
from tests.support.model import Reply
from tests.support.pages import say, transcript, visit

pytestmark = pytest.mark.timeout(900)

ITEMS, CHILDREN, OPENINGS = 10_000, 500, 7
PATIENCE = 600_000
ANSWER = "It is **done**:\n\n- one\n- two\n\n```python\ndef add(a, b):\n    return a + b\n```\n\n"
# From the start of the navigation to the first frame after everything has loaded.
PAINTED = """new Promise((done) => requestAnimationFrame(() => setTimeout(done)))
  .then(() => performance.now())"""
WATCH_FRAMES = """() => {
  window.gaps = [];
  let last = performance.now();
  const frame = (now) => (gaps.push(now - last), (last = now), requestAnimationFrame(frame));
  requestAnimationFrame(frame);
}"""


def exchange(number):
    call = {"call_id": f"c{number}", "name": "look", "arguments": json.dumps({"path": "a.py"})}
    answer = [{"type": "output_text", "text": ANSWER}]
    return [
        message(f"Question {number}"),
        {"type": "function_call", "data": {"agent": "agent", **call}},
        {"type": "function_call_output", "data": {"call_id": f"c{number}", "output": "x " * 500}},
        {"type": "message", "data": {"role": "assistant", "agent": "agent", "content": answer}},
    ]


def report_opening(tab, what, address):
    times = []
    for _ in range(OPENINGS):
        tab.goto(address)
        times.append(tab.evaluate(PAINTED))
    print(f"\n{what} opens in {statistics.median(times):.0f} ms (first {times[0]:.0f})", end="")


def report_frames(tab, what):
    gaps = tab.evaluate("gaps")
    usual = statistics.quantiles(gaps, n=20)[-1]
    print(f"\n{what}: 95% of frames within {usual:.0f} ms, the slowest {max(gaps):.0f}", end="")


def test_a_long_session(page, api, actor):
    agent = actor(executor={"context_window": 10_000_000})  # Nothing is compacted.
    agent.says(*(f"{ANSWER * 30}End {number}." for number in range(5)))
    history = [item for number in range(ITEMS // 4) for item in exchange(number)]
    session = api.create(agent_id=api.start(agent.file).get()["agent_id"], initial_items=history)
    report_opening(page, f"A session of {ITEMS:,} items", f"/sessions/{session.id}")
    expect(page.get_by_text(f"Question {ITEMS // 4 - 1}")).to_be_visible()

    page.evaluate(WATCH_FRAMES)
    for number in range(5):
        say(page, "More")
        expect(transcript(page)).to_contain_text(f"End {number}.", timeout=PATIENCE)
    report_frames(page, "While five long answers stream")


def test_a_wide_tree(page, api, actor):
    go = Event()
    lead = actor("lead", tools={"scout": actor("scout").always(Reply(ANSWER, hold=go))})
    lead.says(calls(*(send("scout", "Look", f"Part {number}") for number in range(CHILDREN))))
    session = api.start(lead.file)
    visit(page, session)
    say(page, "Fan out")
    expect(page.locator(".node")).to_have_count(CHILDREN + 1, timeout=PATIENCE)

    page.evaluate(WATCH_FRAMES)
    go.set()
    expect(page.locator("#state")).to_have_text("Done", timeout=PATIENCE)
    report_frames(page, f"While {CHILDREN} children answer")
    report_opening(page, f"A tree of {CHILDREN} children", f"/sessions/{session.id}")
    report_opening(page, "Its timeline", f"/sessions/{session.id}/timeline")
    expect(page.locator(".lanes tbody tr")).to_have_count(CHILDREN + 1)


CODE = "".join(f"def add_{n}(a, b):\n    return a + b * {n}\n" for n in range(300))
TABLE = "| a | b | c |\n|---|---|---|\n" + "| one | two | **three** |\n" * 7600


@pytest.mark.parametrize(
    ("count", "text"), [(30, f"```python\n{CODE}```"), (10, TABLE)], ids=["code", "tables"]
)
def test_long_answers(server, api, actor, count, text):
    agent_id = api.start(actor().file).get()["agent_id"]

    def chat(texts):
        answers = [{"type": "message", "data": assistant_message(each, "agent")} for each in texts]
        return f"/sessions/{api.create(agent_id=agent_id, initial_items=answers).id}"

    api.get(chat([ANSWER]))  # The first page of a process also pays for imports.
    address = chat(f"Answer {number}\n\n{text}" for number in range(count))
    for load in ("first", "second", "third"):
        cpu, start = cpu_ms(server), time.perf_counter()
        assert api.get(address).is_success
        taken = f"{1000 * (time.perf_counter() - start):.0f} ms, {cpu_ms(server) - cpu} of CPU"
        print(f"\n{count} answers of {len(text) // 1000} KB, {load} load: {taken}", end="")


@pytest.mark.parametrize("suffix", ["json", "md"])
def test_an_export_of_long_outputs(own_server, suffix):
    server = own_server()
    assert server.manage("token").returncode == 0  # It sets the database up.
    code = "from tests.bench.large_pages import store_long_outputs; store_long_outputs()"
    session_id = server.manage("shell", "--no-imports", "--command", code).stdout.strip()
    with server.start().api() as api:
        before = peak_mib(server)
        with api.stream("GET", f"/sessions/{session_id}/export.{suffix}") as response:
            size = sum(map(len, response.iter_bytes()))
    print(f"\n{size // 10**6} MB as {suffix}: {before} to {peak_mib(server)} MiB", end="")


def store_long_outputs():
    """Runs in a process of its own, so that the server's peak memory is the export's."""
    session = sessions.create(users.admin(), Agent.objects.first())
    items = [
        Item(response_id="seed", **each)
        for number in range(30)
        for each in (
            {
                "type": "function_call",
                "data": {"call_id": f"c{number}", "name": "read", "arguments": "{}"},
            },
            {
                "type": "function_call_output",
                "data": {"call_id": f"c{number}", "output": "x" * 10**7},
            },
        )
    ]
    with locked(session.id) as tree:
        backfill.add_items(tree, tree.root, items)
    print(session.id)
