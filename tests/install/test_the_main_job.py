"""From the wheel, in both modes: a lead hands a file to its children, and gets their reports."""

import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.model import Reply
from tests.support.servers import Server

pytestmark = pytest.mark.timeout(900)

DOCUMENT = "Revenue rose by 4% in Zürich."
REPORTS = {"auditor": "The figures add up.", "editor": "The wording is clear."}


@pytest.fixture(scope="module", params=["default", "postgres"])
def server(request, wheel_install, tmp_path_factory):
    """The shared mode is a web process, a runner, Redis, PostgreSQL and S3."""
    with ExitStack() as stack:
        if request.param == "postgres":
            stack.enter_context(wheel_install.with_extras("postgres,s3"))
        folder = tmp_path_factory.mktemp(request.param)
        server = Server(folder, request.param, flags=(), env={"PYTHONPATH": ""})
        stack.enter_context(closing(server))
        server.program, server.source = [wheel_install.program], folder
        yield server.start()
    assert "Traceback" not in server.output, server.output


class Review:
    """The job, in steps. Between `start` and `finish`, each child is writing its report."""

    def __init__(self, api, actor):
        self.api, self.may_report = api, threading.Event()
        self.reviewers = {
            name: actor(name).says(Reply(report, hold=self.may_report))
            for name, report in REPORTS.items()
        }
        self.lead = actor("lead", tools=self.reviewers).always("Noted.")

    def start(self):
        self.session = self.api.start(self.lead.file)
        file_id = ok(self.session.attach("results.txt", DOCUMENT.encode()))["id"]
        task = {"input": "Review it.", "file_ids": [file_id]}
        self.lead.says(calls(*(send(name, task, "review") for name in REPORTS)))
        self.session.send("Have the results reviewed.")
        for reviewer in self.reviewers.values():
            assert DOCUMENT in "".join(reviewer.wait()[0].user_texts)

    def child(self, name):
        children = self.session.children(len(REPORTS))
        (found,) = [child for child in children if child.get()["title"] == f"{name}:review"]
        return found

    def finish(self):
        self.may_report.set()
        self.session.wait(
            lambda now: now["status"] == "idle" and len(self.session.notices()) >= len(REPORTS)
        )
        self.session.settled()

    def reports_heard(self):
        """How often each child's report is in what the lead's model was last sent."""
        heard = "\n".join(self.lead.requests[-1].user_texts)
        return {name: heard.count(report) for name, report in REPORTS.items()}


@pytest.fixture
def review(api, actor):
    return Review(api, actor)


def test_the_lead_gets_each_childs_report_while_a_person_chats_with_one(review):
    review.start()
    review.reviewers["auditor"].says("Fine, thanks.")
    (auditor := review.child("auditor")).send("How is it going?")

    review.finish()

    assert review.reports_heard() == {"auditor": 1, "editor": 1}
    assert review.session.get()["outcome"] == "completed"
    auditor.settled()
    assert auditor.texts("assistant") == [REPORTS["auditor"], "Fine, thanks."]
    assert "Fine, thanks." not in "".join(review.session.notices())


def test_every_part_passes_its_checks(server, api, bubblewrap):
    doctor = server.manage("doctor")

    assert doctor.returncode == 0, doctor.stdout
    assert ok(api.get("/ready"))["status"] == "ready"
