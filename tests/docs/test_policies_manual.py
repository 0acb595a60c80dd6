"""What docs/reference/policies.md shows is so."""

import json
import re

from tests.support.policies import fixed
from tests.support.processes import ROOT, need

PAGE = (ROOT / "docs/reference/policies.md").read_text()
LIMITED, CAREFUL = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_the_example_of_limits(api):
    session = api.start({"thrifty.yaml": LIMITED})
    session.send(re.search(r'run thrifty.yaml "(.*?)"', PAGE)[1])
    assert session.settled("failed")["last_task_error"]["code"] == "budget_exceeded"
    assert (len(session.children()), session.texts("assistant")) == (2, [])

    session.patch(**json.loads(re.search(r"PATCH /v1/sessions/{id} +({.*})", PAGE)[1]))

    session.settled()
    for words in ("North has hills", "South has hills", "The limit max_sessions (3) is reached"):
        assert words in session.texts("assistant")[-1]


def test_the_example_of_policies(api):
    need("bwrap")
    session = api.start({"careful.yaml": CAREFUL})
    assert session.send("Mine is 123-45-6789")["denied"]

    session.send("Tidy up.")
    request = session.asked()
    assert request["params"]["message"].endswith("sys_os_shell('echo tidy'). Approve?")
    session.resolve(request)
    session.settled()

    pushed, echoed = map(json.loads, session.outputs())
    assert pushed["error"].startswith("Denied by policy")
    assert (echoed["stdout"], session.texts("assistant")[-1]) == ("tidy\n", "Done.")


def test_the_terminal_asks(server, tmp_path):
    policies = {"gate": fixed("ask", "request", "response")}
    executor = {"harness": "scripted", "script": [{"say": "Hello."}]}
    file = tmp_path / "gated.yaml"
    file.write_text(
        json.dumps({"name": "g", "prompt": "Hi.", "executor": executor, "policies": policies})
    )

    done = server.manage("run", file, "Hi", stdin="y\ny\n")

    assert (done.stdout, done.stderr.count("Approve? [y/N]")) == ("Hello.\n", 2)
