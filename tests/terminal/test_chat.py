"""`chat` and `attach`, in a pseudo-terminal, as docs/guides/work-from-a-terminal.md has them."""

import re
import threading

from tests.support.agents import calls, function, task
from tests.support.api import Session, ok
from tests.support.model import Reply, call
from tests.support.policies import fixed
from tests.support.proxy import Outage
from tests.support.terminal import CTRL_C, CTRL_D


def session_of(api, terminal):
    return Session(api, re.findall(r"/sessions/(\w+)", terminal.text)[-1])


def test_the_team_is_live_and_a_message_steers_the_lead(laptop, api, actor):
    finish = threading.Event()
    clerk = actor("clerk", call="task").says(Reply("Filed.", hold=finish))
    lead = actor("lead", tools={"clerk": clerk})
    lead.says(calls(task("clerk", "File it.")), "All \x1b[2Jfiled.")
    terminal = laptop.open("chat", laptop.save(lead))

    terminal.enter("Go.")
    terminal.shows("└─ clerk:")
    terminal.enter("In blue.")
    session = session_of(api, terminal)
    session.wait(lambda now: "In blue." in str(now))
    finish.set()
    terminal.shows("All [2Jfiled.")
    terminal.type(CTRL_D)

    assert terminal.exit_status() == 0
    assert "In blue." in lead.requests[1].user_texts[-1]
    assert terminal.text.count("> Go.") == terminal.text.count("> In blue.") == 1
    assert terminal.text.endswith(f"To come back: omnigent attach {session.id}")


def test_ctrl_c_interrupts_an_answer_and_the_chat_goes_on(laptop, actor):
    agent = actor().says(Reply("Once upon a time", stall=threading.Event()), "Short.")
    terminal = laptop.open("chat", laptop.save(agent))

    terminal.enter("A story.")
    terminal.shows("Once upon a time")
    terminal.type(CTRL_C)
    terminal.shows("Cancelled.")
    terminal.enter("Shorter.")
    terminal.shows("Short.")
    terminal.enter("/quit")

    assert terminal.exit_status() == 0


def test_an_approval_takes_only_y_or_n_and_a_question_takes_text(laptop, actor):
    agent = actor(
        tools={"interview": function("interview")}, policies={"gate": fixed("ask", "tool_call")}
    )
    agent.says(calls(call("interview", {"questions": ["Name?"]})), lambda asked: asked.outputs[0])
    terminal = laptop.open("chat", laptop.save(agent))

    terminal.enter("Go.")
    terminal.enter("maybe", "Approve? [y/n]")
    terminal.shows("That was not sent.")
    terminal.enter("y", "Approve? [y/n]")
    terminal.enter("Ada", "Answer:")

    terminal.shows('["Ada"]')


def test_the_slash_commands(laptop, api, actor, model):
    agent = actor().says("First answer.")
    model.script("other", "Second answer.")
    (laptop.home / "notes.md").write_text("heron")
    terminal = laptop.open("chat", laptop.save(agent))
    steps = [
        ("Hello.", "First answer."),
        ("/model other", "Model: other"),
        ("/effort HIGH", "Effort: high"),
        ("/file notes.md", "notes.md will go with your next message."),
        ("Read it.", "Second answer."),
        ("/context", "Spent: 30 tokens"),
        ("/history 2", "> Read it. [notes.md]"),
        ("/save", "The team has handed back no files."),
        ("/nothing", "There is no command or skill /nothing."),
        ("/cancel", "Stopped."),
        ("/help", "Alt-Enter starts a new line"),
    ]

    for line, reply in steps:
        terminal.enter(line)
        terminal.shows(reply)
        if not line.startswith("/"):
            first = session_of(api, terminal)
            first.settled()
    terminal.enter("/fork Copy")
    terminal.enter("/switch")
    terminal.shows("  Copy")
    copy = session_of(api, terminal)
    terminal.enter("/clear")
    terminal.enter(f"/switch {first.id}")
    terminal.enter("/quit")

    assert terminal.exit_status() == 0
    assert "heron" in model.requests("other")[0].user_texts[-1]
    assert copy.id != first.id
    assert copy.texts("assistant") == ["First answer.", "Second answer."]
    unused, last = re.findall(r"/sessions/(\w+)", terminal.text)
    assert last == first.id
    assert api.get(f"/v1/sessions/{unused}").status_code == 404


def test_attach_misses_nothing_when_the_connection_drops(laptop, server, api, actor):
    finish, network = threading.Event(), Outage(server.port)
    agent = actor().says(Reply("Half done", stall=finish), "Said while away.")
    session = api.start(agent.file)
    session.send("Work.")
    agent.wait()
    terminal = laptop.open(
        "attach", session.id, "--server", f"http://127.0.0.1:{network.server_address[1]}"
    )
    terminal.shows("> Work.")
    terminal.prompts()

    network.on = True
    finish.set()
    terminal.shows("Reconnecting.")
    session.settled()
    session.ask("More.")
    network.on = False
    terminal.shows("Said while away.")
    terminal.prompts()
    screen = terminal.text
    ok(api.delete(session.path))

    assert [screen.count(text) for text in ("Half done", "> More.", "Reconnected.")] == [1, 1, 1]
    assert terminal.exit_status() == 1
    assert "The session was deleted" in terminal.text
    network.close()


def test_without_a_terminal_each_line_waits_for_the_last_answer(server, actor, laptop):
    agent = actor().says("One.", "Two.", "Three.")
    local = {"OMNIGENT_DATA_DIR": str(server.data)}

    result = laptop.run("chat", laptop.save(agent), stdin="A\n\nB\n", env=local)

    assert result.returncode == 0, result.stderr
    assert "> A\nOne.\n\n> B\nTwo.\n" in result.stdout
    assert "> C\nThree.\n" in laptop.run("chat", stdin="C").stdout  # The agent used last.
