"""Agents: the list, uploads, and each agent's team, files and versions."""

from pathlib import PurePosixPath

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal
from omnigent.core.text import Json
from sessions_app import access, catalog
from sessions_app.agents import archive, masking
from sessions_app.agents.layout import YAML_SUFFIXES, find_root
from sessions_app.agents.source import MAX_FILE_BYTES, Source
from sessions_app.api.agents import download_of
from sessions_app.models import Agent
from sessions_app.web.base import PageRequest, page

PAGE_SIZE = 24
SHOWN_VERSIONS = 50
STARTER = """\
name: my-team
description: A lead that has its work checked.
prompt: Answer the user. Before you do, have the reviewer check your draft.
executor:
  model: gpt-5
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


@page
def new(request: PageRequest) -> HttpResponse:
    """From an uploaded file, or from the editor's text."""
    context: Json = {"text": STARTER}
    if request.method == "POST":
        try:
            files = _uploaded(request) or {"agent.yaml": _typed(request)}
            if request.POST.get("install") and request.user.is_superuser:
                return redirect("agent", catalog.install(files).id)
            upload = catalog.Upload(files, trusted=request.user.is_superuser)
            return redirect("agent", catalog.register(request.user, upload).id)
        except Refusal as refusal:
            if request.FILES:
                messages.error(request, refusal.message)
                return redirect("agents")
            context = {"text": request.POST.get("text", ""), "problem": refusal}
    return render(request, "agents/new.html", context)


@page
def detail(request: PageRequest, agent_id: str) -> HttpResponse:
    agent = access.agent_for(request.user.pk, agent_id)
    version = _version(request, agent)
    files = catalog.masked_files(agent, version)
    root = find_root(Source(files))[0]
    name = request.GET.get("file", root)
    if name not in files:
        raise NotFound(f"Version {version} of {agent.name} has no file {name}.")
    context: Json = {"text": _text(files[name]), "base": agent.version}
    if request.method == "POST":
        catalog.require_control(agent, request.user)
        try:
            _save(request, agent, files | {name: _typed(request)})
            return redirect(f"{request.path}?{_same_file(request)}")
        except Refusal as refusal:
            context["problem"] = refusal
            context["text"] = context["text"] if request.FILES else request.POST.get("text", "")
    context |= {
        "agent": agent,
        "version": version,
        "definition": agent.definition(version),
        "versions": agent.versions.order_by("-number").values("number", "created_at")[
            :SHOWN_VERSIONS
        ],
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
    return download_of(agent, _version(request, agent))


@page
@require_POST
def delete(request: PageRequest, agent_id: str) -> HttpResponse:
    agent = access.agent_for(request.user.pk, agent_id)
    try:
        catalog.remove(agent, request.user)
    except Conflict as refusal:
        messages.error(request, refusal.message)
        return redirect("agent", agent_id)
    messages.success(request, f"{agent.name} is deleted.")
    return redirect("agents")


def _save(request: PageRequest, agent: Agent, edited: catalog.Files) -> None:
    if not request.FILES and request.POST.get("base") != str(agent.version):
        raise Conflict(
            f"Version {agent.version} was saved while you were editing. "
            "Save again to put yours on top of it."
        )
    catalog.replace(agent, request.user, _uploaded(request) or edited)
    messages.success(request, f"Saved as version {agent.version}. New turns use it.")


def _same_file(request: PageRequest) -> str:
    query = request.GET.copy()
    query.pop("version", None)
    return query.urlencode()


def _version(request: PageRequest, agent: Agent) -> int:
    given = request.GET.get("version", str(agent.version))
    if not (given.isdecimal() and len(given) < 10 and 1 <= int(given) <= agent.version):
        raise NotFound(f"{agent.name} has no such version.")
    return int(given)


def _uploaded(request: PageRequest) -> catalog.Files | None:
    if (file := request.FILES.get("bundle")) is None:
        return None
    if PurePosixPath(name := str(file.name)).suffix.lower() in YAML_SUFFIXES:
        return {name: file.read()}
    if files := archive.unpack(file.read()):
        return files
    raise Invalid(f"{name} holds no files.")


def _typed(request: PageRequest) -> bytes:
    return request.POST.get("text", "").replace("\r\n", "\n").encode()  # Browsers send CRLF.


def _text(content: bytes) -> str | None:
    try:
        return content.decode("utf-8-sig") if len(content) <= MAX_FILE_BYTES else None
    except UnicodeDecodeError:
        return None
