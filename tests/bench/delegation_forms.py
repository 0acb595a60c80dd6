"""What a delegation takes in each form: `pytest -s tests/bench/delegation_forms.py`."""

import statistics

from tests.support.agents import calls, send, task
from tests.support.model import call

ROUNDS = 40
FORMS = {
    "send": lambda: send("scout", "Look."),
    "task": lambda: task("scout", "Look."),
    "background": lambda: call("background_task_scout", {"objective": "Look."}),
    "subtask": lambda: call("run_subtask", {"task": "Look."}),
}


def test_time_from_the_parents_first_request_to_the_one_that_holds_the_result(api, actor):
    times = {form: [] for form in FORMS}
    for _ in range(ROUNDS):
        for form, made in FORMS.items():
            scout = actor("scout", call=["send", "task", "background"]).says("Found.")
            lead = actor("lead", tools={"scout": scout}, subtasks={"executor": scout.executor})
            api.start(lead.says(calls(made())).file).ask("Go.")
            first, *_, last = lead.requests
            assert "Found." in last.pieces[-1].text
            times[form].append(last.at - first.at)
    for form, seconds in times.items():
        print(f"\n{form}: median {statistics.median(seconds) * 1000:.1f} ms", end="")
