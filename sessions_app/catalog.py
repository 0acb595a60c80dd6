"""Storing agents. Every way in comes through here, so the trust rules are checked once."""

import hashlib
import io
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.db.models import F, ProtectedError
from django.utils import timezone

from files import blobs
from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid
from sessions_app.agents import archive, masking
from sessions_app.agents.load import Loaded, load
from sessions_app.agents.privileges import privileges
from sessions_app.agents.spec import AgentSpec
from sessions_app.models import Agent, AgentVersion
from sessions_app.policies import registry as policies

Files = dict[str, bytes]


class Upload:
    """Agent files that have passed every check. Raises `Invalid` or `Forbidden`."""

    def __init__(self, files: Files, *, trusted: bool, over: Agent | None = None) -> None:
        """A masked key takes its value from the agent that the files are saved `over`."""
        if any(masking.MASK.encode() in content for content in files.values()):
            files = masking.unmask(files, _files_with_keys(over) if over else None)
        self.loaded: Loaded = load(files)
        self.name, self.trusted = self.loaded.spec.name, trusted
        _check(self.loaded.spec, trusted)
        self.bundle = archive.pack(files)
        self.digest = hashlib.sha256(self.bundle).hexdigest()

    @contextmanager
    def stored(self) -> Iterator[AgentVersion]:
        """A transaction, and an unsaved version whose bundle is in the storage."""
        with blobs.saved(io.BytesIO(self.bundle)) as key, write_tx():
            yield AgentVersion(
                number=1,
                spec=self.loaded.spec.model_dump_json(),
                bundle=key,
                digest=self.digest,
                trusted=self.trusted,
                warnings=list(self.loaded.warnings),
            )


def _check(spec: AgentSpec, trusted: bool) -> None:
    if not trusted and (reasons := privileges(spec)):
        raise Forbidden(f"Only an admin may upload this agent: {'; '.join(reasons)}")
    for agent in (spec, *spec.descendants()):
        for policy in agent.policies:
            policies.check(policy, trusted=trusted)
        if agent.responder:
            _check_callable(f"{agent.name}: responder", agent.responder)
        for function in (*agent.functions, *(agent.subtasks.extra_tools if agent.subtasks else ())):
            if function.callable:
                _check_callable(f"{agent.name}: tools.{function.name}.callable", function.callable)


def _check_callable(where: str, path: str) -> None:
    try:
        target = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:
        raise Invalid(f"{where}: cannot import {path} on the server: {error}") from None
    if not callable(target):
        raise Invalid(f"{where}: {path} is not a function")


def register(owner: User | None, upload: Upload) -> Agent:
    """The owner's agent with exactly these files, which is made if there is none."""
    same = Agent.objects.filter(
        owner=owner,
        versions__number=F("version"),
        versions__digest=upload.digest,
        versions__trusted=upload.trusted,
    )
    if agent := same.first():
        return agent
    with upload.stored() as version:
        version.agent = Agent.objects.create(owner=owner, name=upload.name)
        version.save()
    return version.agent


def install(files: Files) -> Agent:
    """Make an agent available to everyone, as a new version if its name is installed."""
    agent = Agent.objects.filter(owner=None, name=load(files).spec.name).first()
    upload = Upload(files, trusted=True, over=agent)
    if agent is None:
        return register(None, upload)
    return agent if latest(agent).digest == upload.digest else _add_version(agent, upload)


def replace(agent: Agent, user: User, files: Files) -> Agent:
    """Store a new version. A masked key keeps its value. Running turns end on the old version."""
    require_control(agent, user)
    upload = Upload(files, trusted=user.is_superuser, over=agent)
    if upload.name != agent.name:
        raise Invalid(f"The bundle is named {upload.name}, but the agent is {agent.name}.")
    return _add_version(agent, upload)


def _add_version(agent: Agent, upload: Upload) -> Agent:
    with upload.stored() as version:
        Agent.objects.filter(id=agent.id).update(
            version=F("version") + 1, updated_at=timezone.now()
        )
        agent.refresh_from_db()
        version.agent, version.number = agent, agent.version
        version.save()
    return agent


def remove(agent: Agent, user: User) -> None:
    """Raises `Conflict` while sessions use the agent."""
    require_control(agent, user)
    try:
        with write_tx():
            keys = list(agent.versions.values_list("bundle", flat=True))
            Agent.objects.filter(id=agent.id).delete()
    except ProtectedError:
        raise Conflict(f"Sessions still use {agent.name}; delete them first.") from None
    blobs.remove(keys)


def controls(agent: Agent, user: User) -> bool:
    return user.is_superuser if agent.owner_id is None else agent.owner_id == user.pk


def require_control(agent: Agent, user: User) -> None:
    if not controls(agent, user):
        whose = "an admin" if agent.owner_id is None else "its owner"
        raise Forbidden(f"Only {whose} may change the agent {agent.name}.")


def latest(agent: Agent) -> AgentVersion:
    return agent.versions.defer("spec").get(number=agent.version)


def masked_files(agent: Agent, version: int | None = None) -> Files:
    return masking.mask(_files_with_keys(agent, version))


def _files_with_keys(agent: Agent, version: int | None = None) -> Files:
    return archive.unpack(blobs.read(agent.definition(version).bundle))


def file_of(agent: Agent, version: int | None, path: str) -> bytes:
    """A skill's or a tool's file. Only an agent's own YAML has keys, and that is not asked for."""
    return _files_with_keys(agent, version)[path]


def is_installed(name: str) -> bool:
    return Agent.objects.filter(owner=None, name=name).exists()
