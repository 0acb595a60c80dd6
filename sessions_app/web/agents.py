"""Agents: the list, uploads, and each agent's team, files and versions."""

from codecs import BOM_UTF8
from pathlib import PurePosixPath

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST, require_safe

from omnigent.core.errors import Invalid, NotFound
from sessions_app import catalog
from sessions_app.accounts import access
from sessions_app.agents import archive, masking, variables
from sessions_app.agents.layout import YAML_SUFFIXES, find_root, follow_rename
from sessions_app.agents.load import load
from sessions_app.agents.source import MAX_FILE_BYTES, Source
from sessions_app.api.agents import download_of
from sessions_app.coordination import outside
from sessions_app.models import Agent, AgentVersion
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page

PAGE_SIZE = 24
SHOWN_VERSIONS = 50
MAX_STARTABLE = 200
MAX_WARNINGS = 5
EXAMPLE_AGENT = """\
name: my-team
description: A lead that has its work checked.
prompt: Answer the user. Before you do, have the reviewer check your draft.
executor:
  harness: default  # The server's default model. Or name one: `model: gpt-5.4`
tools:
  reviewer:
    type: agent
    description: Checks a draft for mistakes.
    prompt: List the mistakes in the draft, the worst first.
"""


@page
@require_safe
def index(request: PageRequest) -> HttpResponse:
    own = Agent.objects.filter(owner=request.user).order_by("-created_at", "id")
    context = {
        "own": Paginator(own, PAGE_SIZE).get_page(request.GET.get("page")),
        "installed": Agent.objects.filter(owner=None).order_by("name"),
    }
    return render(request, "agents/index.html", context)


def startable(user: User) -> list[Agent]:
    """The newest agent of each name that the user can start, newest first."""
    newest = Agent.objects.order_by("-created_at")
    found = [*newest.filter(owner=user)[:MAX_STARTABLE], *newest.filter(owner=None)[:MAX_STARTABLE]]
    placeholders = AgentVersion.objects.filter(
        agent__in=found, number=F("agent__version"), spec__contains=outside.PLACEHOLDER_PROMPT
    )
    left_out = set(placeholders.values_list("agent", flat=True))
    named: dict[str, Agent] = {}
    for agent in sorted(found, key=lambda each: each.created_at, reverse=True):
        if agent.id not in left_out:
            named.setdefault(agent.name, agent)
    return list(named.values())


@page
def new(request: PageRequest) -> HttpResponse:
    """Create an agent from an uploaded file or from the editor's text."""
    if request.method != "POST":
        return render(request, "agents/new.html", {"text": EXAMPLE_AGENT})
    files = _uploaded_files(request) or {"agent.yaml": _editor_content(request)}
    installs = request.POST.get("install") and request.user.is_superuser
    owner = None if installs else request.user
    namesake = _newest_named(owner, load(files).spec.name)
    upload = _upload(request, files, namesake)
    return redirect("agent", _create(request, owner, upload).id)


@page
def detail(request: PageRequest, agent_id: str) -> HttpResponse:
    agent = access.agent_for(request.user.pk, agent_id)
    version = _requested_version(request, agent)
    files = catalog.masked_files(agent, version)
    root = find_root(Source(files))[0]
    name = request.GET.get("file", root)
    if name not in files:
        raise NotFound(f"Version {version} of {agent.name} has no file {name}.")
    if request.method == "POST":
        catalog.require_control(agent, request.user)
        edited = files | {name: _editor_content(request)}
        saved = _save(
            request, agent, version, _uploaded_files(request) or follow_rename(files, edited, name)
        )
        query = urlencode({"file": name} if "file" in request.GET and not request.FILES else {})
        return redirect(f"{reverse('agent', args=[saved.id])}?{query}".removesuffix("?"))
    versions = agent.versions.order_by("-number").values("number", "created_at")
    context = {
        "text": _editable_text(files[name]),
        "agent": agent,
        "version": version,
        "definition": agent.definition(version),
        "versions": Paginator(versions, SHOWN_VERSIONS).get_page(request.GET.get("page")),
        "names": sorted(files, key=lambda each: (each != root, each)),
        "name": name,
        "mask": masking.MASK,
        "controls": catalog.controls(agent, request.user),
    }
    return render(request, "agents/detail.html", context)


@page
@require_safe
def download(request: PageRequest, agent_id: str) -> HttpResponse:
    agent = access.agent_for(request.user.pk, agent_id)
    return download_of(agent, _requested_version(request, agent))


@page
@require_POST
def delete(request: PageRequest, agent_id: str) -> HttpResponse:
    agent = access.agent_for(request.user.pk, agent_id)
    catalog.remove(agent, request.user)
    messages.success(request, f"{agent.name} is deleted.")
    return redirect("agents")


def _upload(
    request: PageRequest, files: catalog.Files, over: Agent | None, version: int | None = None
) -> catalog.Upload:
    user = request.user
    return catalog.Upload(
        files, trusted=user.is_superuser, uploader=user, over=over, version=version
    )


def _newest_named(owner: User | None, name: str) -> Agent | None:
    return Agent.objects.filter(owner=owner, name=name).order_by("created_at").last()


def _create(request: PageRequest, owner: User | None, upload: catalog.Upload) -> Agent:
    """Offers a new version if the owner has an agent of this name."""
    agent = _newest_named(owner, upload.name)
    if agent is None:
        agent = catalog.register(owner, upload)
        _warn_of_variables(request, upload)
    elif not _is_unchanged(request, agent, upload):
        question = (
            f"{'You have' if owner else 'Everyone has'} an agent named {agent.name} already. "
            f"Save this as its version {agent.version + 1}? Its sessions will then use it."
        )
        actions.confirm(request, question, "Save as a new version")
        _add_version(request, agent, upload)
    return agent


def _save(request: PageRequest, agent: Agent, version: int, files: catalog.Files) -> Agent:
    """Masked keys take their values from `version`, which is the one on the page."""
    upload = _upload(request, files, agent, version)
    if upload.name != agent.name:
        question = f"Save this as the agent {upload.name}? {agent.name} stays, with its sessions."
        actions.confirm(request, question, f"Save as {upload.name}")
        return _create(request, agent.owner, upload)
    if not _is_unchanged(request, agent, upload):
        _add_version(request, agent, upload)
    return agent


def _is_unchanged(request: PageRequest, agent: Agent, upload: catalog.Upload) -> bool:
    """Compares what the page shows and what runs, because restoring a masked key may requote it."""
    latest = catalog.latest(agent)
    if (
        upload.trusted == latest.trusted
        and upload.loaded.spec == agent.definition().spec
        and _as_shown(masking.mask(archive.unpack(upload.bundle)))
        == _as_shown(catalog.masked_files(agent))
    ):
        messages.info(
            request, f"Nothing changed, so {agent.name} stays at version {agent.version}."
        )
        return True
    return False


def _as_shown(files: catalog.Files) -> catalog.Files:
    return {
        name: content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
        for name, content in files.items()
    }


def _add_version(request: PageRequest, agent: Agent, upload: catalog.Upload) -> None:
    def require_seen(replaced: int) -> None:
        message = (
            f"Version {replaced} was saved while you were editing. "
            "Save again to put yours on top of it."
        )
        actions.require_unchanged(request, replaced, message=message)

    catalog.add_version(agent, upload, require_seen)
    messages.success(request, f"Saved as version {agent.version}. New turns use it.")
    _warn_of_variables(request, upload)


def _warn_of_variables(request: PageRequest, upload: catalog.Upload) -> None:
    for key in variables.unexpanded(archive.unpack(upload.bundle))[:MAX_WARNINGS]:
        messages.warning(
            request,
            f"{key} names an environment variable, and was saved as that very text. "
            "Enter the value itself, or leave a model's key out to use the server's.",
        )


def _requested_version(request: PageRequest, agent: Agent) -> int:
    given = request.GET.get("version", str(agent.version))
    if not (given.isdecimal() and len(given) < 10 and 1 <= int(given) <= agent.version):
        raise NotFound(f"{agent.name} has no such version.")
    return int(given)


def _uploaded_files(request: PageRequest) -> catalog.Files | None:
    if (file := request.FILES.get("bundle")) is None:
        return None
    if PurePosixPath(name := str(file.name)).suffix.lower() in YAML_SUFFIXES:
        return {name: file.read()}
    if files := archive.unpack(file.read()):
        return files
    raise Invalid(f"{name} holds no files.")


def _editor_content(request: PageRequest) -> bytes:
    return request.POST.get("text", "").replace("\r\n", "\n").encode()  # Browsers send CRLF.


def _editable_text(content: bytes) -> str | None:
    try:
        return content.decode("utf-8-sig") if len(content) <= MAX_FILE_BYTES else None
    except UnicodeDecodeError:
        return None
