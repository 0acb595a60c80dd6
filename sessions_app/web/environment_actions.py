"""The forms of the environment pages. Each runs one coordination operation."""

import re
from functools import partial

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.text import Json
from sessions_app.api.imports import import_uploads
from sessions_app.coordination import environments, operations, subagents
from sessions_app.coordination.operations.queries import get_row
from sessions_app.models import Environment
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page
from sessions_app.web.sharing import confirmed_name

ON_HOLDER = (
    *("agents.nudge", "environment.grant", "environment.revoke"),
    *("environment.stop", "environment.claim", "environment.switch"),
)
NEED_VACANCY = ("environment.delete", "environment.update")
# For an operation: what to tell the user, and the operation that undoes it.
REPORTS = {
    "agents.nudge": ("Nudge sent.", ""),
    "environment.update": ("Saved.", ""),
    "todo.close": ("Closed the to-do.", "todo.reopen"),
    "notice.dismiss": ("Dismissed the notice.", "notice.reopen"),
    "fact.remove": ("Removed the fact.", "fact.add"),
    "rule.remove": ("Removed the rule.", "rule.add"),
}


@page
@require_POST
def create(request: PageRequest) -> HttpResponse:
    made = operations.run("environment.create", request.user, **_fields(request))
    return redirect("environment", made.name)


@page
@require_POST
def import_transcripts(request: PageRequest) -> HttpResponse:
    environment = _fields(request).get("environment")
    outcome = import_uploads(request.user, request.FILES.getlist("file"), environment)
    for each in outcome["sessions"]:
        each["skipped"] = each["skipped_rows"].total()
        each["skipped_kinds"] = each["skipped_rows"].most_common(5)
    return render(request, "environments/imported.html", outcome)


@page
@require_POST
def act(request: PageRequest, name: str, operation: str) -> HttpResponse:
    if operation not in operations.OPERATIONS:
        raise NotFound("There is no such operation.")
    environment, fields = environments.find(request.user, name), _fields(request)
    if operation == "environment.add_member" and "user" in fields:
        fields["user"] = confirmed_name(request, fields["user"])
    if operation == "todo.assign" and "to" in fields:
        _confirm_assignee(request, environment, fields["to"])
    precondition = partial(_require_unchanged, request, operation)
    try:
        operations.run(operation, request.user, precondition, **fields | {"environment": name})
    except Conflict as conflict:
        if conflict.code == "held" and operation in NEED_VACANCY:  # Its message names an API route.
            raise Conflict(f"A session holds {name}. Stop that first.", code="held") from None
        raise
    if (remaining := environments.lookup(request.user, name)) is None:
        return redirect("environments")
    if remaining.name != name:
        return redirect("environment", remaining.name)
    message, undo = REPORTS.get(operation, ("", ""))
    undo_url = undo and f"{reverse('environment', args=[name])}/{undo}"
    return actions.done(message, undo_url, **{key: fields.get(key, "") for key in ("id", "title")})


def _fields(request: PageRequest) -> Json:
    fields = {key: value.strip() for key, value in request.POST.dict().items() if value}
    if "name" in fields and not re.match(environments.NAME_PATTERN, fields["name"]):
        raise Invalid(
            "A name starts with a letter or a digit, and has only letters, digits, spaces, dots, "
            "dashes and underscores, 100 at most."
        )
    return fields


def _confirm_assignee(request: PageRequest, environment: Environment, name: str) -> None:
    holder = environment.holder
    if not (holder and subagents.find_by_name(holder.session, name)):
        question = f"No sub-agent here is named {name}. Only one of that name could take the to-do."
        actions.confirm(request, question, "Reserve anyway")


def _require_unchanged(request: PageRequest, operation: str, environment: Environment) -> None:
    if operation in ON_HOLDER:
        holder = environment.holder
        now = f"Another session holds {environment}" if holder else f"{environment} is vacant"
        message = f"{now} now, so nothing was done."
        actions.require_unchanged(request, holder and holder.pk, message=message)
    elif operation in ("todo.assign", "todo.close", "todo.edit"):
        todo = get_row(environment.todos.all(), request.POST["id"])
        state = "closed" if todo.closed_at else "open"
        message = (
            f"The to-do changed meanwhile: “{todo.title}” is {state}, "
            f"and assigned to {todo.assignee or 'nobody'}."
        )
        actions.require_unchanged(request, todo.title, state, todo.assignee, message=message)
    elif operation == "environment.update":
        message = "The settings were changed meanwhile. Save again to replace them."
        settings = environment.name, environment.lapse, environment.quiet
        actions.require_unchanged(request, *settings, message=message)
