"""Stores agents. Every upload goes through this module, so the trust rules are in one place."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, ProtectedError
from django.utils import timezone

from files import blobs
from omnigent.core import encryption, imports
from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from omnigent.core.text import to_json
from sessions_app.agents import archive, billing, ceilings, masking, secret_references
from sessions_app.agents.load import Loaded, load
from sessions_app.agents.privileges import privileges
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle import stopping
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Agent, AgentVersion, Session, Turn
from sessions_app.policies import registry as policies
from sessions_app.providers import allowed_hosts

Files = dict[str, bytes]


class Upload:
    """Agent files that have passed every check. Raises `Invalid` or `Forbidden`."""

    def __init__(
        self,
        files: Files,
        *,
        trusted: bool,
        uploader: User | None = None,
        over: Agent | None = None,
        version: int | None = None,
    ) -> None:
        """A masked key takes its value from this `version` of the agent `over`, or its newest.

        The agent may use the secrets of `uploader`, so give one only if they chose the files.
        """
        if any(masking.MASK.encode() in content for content in files.values()):
            files = masking.unmask(files, _files_with_keys(over, version) if over else None)
        self.loaded: Loaded = load(files, trusted=trusted)
        self.name, self.trusted = self.loaded.spec.name, trusted
        _check(self.loaded.spec, trusted)
        if uploader is None and (names := secret_references.names_used_by(self.loaded.spec)):
            raise Forbidden(f"Only an agent that a person uploads may use the secret {min(names)}.")
        self.uploader, self.has_secrets = uploader, masking.has_secrets(files)
        self.warnings = [*self.loaded.warnings, *_spending_warnings(self.loaded.spec, trusted)]
        self.bundle = archive.pack(files)
        self.digest = hashlib.sha256(self.bundle).hexdigest()

    @contextmanager
    def stored(self) -> Iterator[AgentVersion]:
        """Stores the bundle, opens a transaction and yields an unsaved `AgentVersion`."""
        spec = self.loaded.spec.model_dump_json()
        with _saved_files(spec, self.bundle, encrypt=self.has_secrets) as stored, write_tx():
            yield AgentVersion(
                **stored,
                number=1,
                uploader=self.uploader,
                digest=self.digest,
                trusted=self.trusted,
                warnings=self.warnings,
            )


@contextmanager
def _saved_files(spec: str, bundle: bytes, *, encrypt: bool) -> Iterator[dict[str, str]]:
    """Stores a bundle, and yields the fields of `AgentVersion` that depend on encryption."""
    key_id = encryption.current_key_id() if encrypt else ""
    if encrypt:
        spec, bundle = encryption.encrypt_text(spec), encryption.encrypt(bundle)
    with blobs.saved(io.BytesIO(bundle)) as key:
        yield {"spec": spec, "bundle": key, "key_id": key_id}


def encrypt_again(version: AgentVersion) -> None:
    """Encrypt a version with the current key, if it holds a secret."""
    bundle = version.decrypt(blobs.read(version.bundle))
    row = AgentVersion.objects.filter(id=version.id, bundle=version.bundle)
    if version.key_id is None and not _may_hold_secrets(bundle):
        with write_tx():
            row.update(key_id="")
        return
    spec = version.decrypt(version.spec.encode()).decode()
    with _saved_files(spec, bundle, encrypt=True) as stored, write_tx():
        is_updated = row.update(**stored)
    blobs.remove([version.bundle if is_updated else stored["bundle"]])


def _may_hold_secrets(bundle: bytes) -> bool:
    try:
        return masking.has_secrets(archive.unpack(bundle))
    except Refusal:  # An earlier version accepted files that can no longer be parsed.
        return True


def replace_unreadable(version: AgentVersion) -> None:
    """Replace files whose key is lost by a notice, so that the agent's sessions can be opened."""
    notice = "This agent's files were encrypted with a key that was lost. Upload them again."
    upload = _notice_agent(version.agent.name, notice)
    with upload.stored() as new:
        new.id, new.agent_id, new.number = version.id, version.agent_id, version.number
        new.save()
    blobs.remove([version.bundle])


def _check(spec: AgentSpec, trusted: bool) -> None:
    if not trusted and (reasons := privileges(spec, allowed_hosts.listed)):
        raise Forbidden(f"Only an admin may upload this agent: {'; '.join(reasons)}")
    if not trusted and (problem := next(ceilings.exceeded_by(spec), None)):
        raise Invalid(problem, code="above_ceiling")
    for agent in (spec, *spec.descendants()):
        for policy in agent.policies:
            policies.check(policy, trusted=trusted)
        if agent.responder:
            _check_callable(f"{agent.name}: responder", agent.responder)
        for function in (*agent.functions, *(agent.subtasks.extra_tools if agent.subtasks else ())):
            if function.callable:
                _check_callable(f"{agent.name}: tools.{function.name}.callable", function.callable)


def _spending_warnings(spec: AgentSpec, trusted: bool) -> Iterator[str]:
    yield from ceilings.exceeded_by(spec)
    for name, executor in () if trusted else spec.executors():
        if executor.harness != "scripted" and not (executor.api_key or executor.base_url):
            for key in billing.admin_only_keys(executor):
                yield f"{name}: {key} is ignored on the server's keys, where only an admin sets it."


def _passthrough_warnings(spec: AgentSpec) -> Iterator[str]:
    for agent in (spec, *spec.descendants()):
        if agent.os_env and (names := agent.os_env.sandbox.env_passthrough):
            yield (
                f"{agent.name}: because of env_passthrough, any user can have this agent print "
                f"{', '.join(names)}. For a secret, use credential_proxy instead."
            )


def _check_callable(where: str, path: str) -> None:
    try:
        target = imports.resolve(path)
    except (Exception, SystemExit) as error:
        raise Invalid(f"{where}: cannot import {path} on the server: {error}") from None
    if not callable(target):
        raise Invalid(f"{where}: {path} is not a function")


def register(owner: User | None, upload: Upload) -> Agent:
    """Returns the owner's agent with exactly these files, and creates it if there is none."""
    same = Agent.objects.filter(
        owner=owner,
        versions__number=F("version"),
        versions__digest=upload.digest,
        versions__trusted=upload.trusted,
    )
    if agent := same.first():
        return agent
    with upload.stored() as version:
        lock_names(f"agent {upload.digest}")
        if agent := same.first():  # Another request has just created it.
            transaction.on_commit(lambda: blobs.remove([version.bundle]))
            return agent
        version.agent = Agent.objects.create(owner=owner, name=upload.name)
        version.save()
    return version.agent


def install(files: Files, admin: User | None = None) -> Agent:
    """Make an agent available to everyone, as a new version if its name is installed."""
    agent = Agent.objects.filter(owner=None, name=load(files).spec.name).first()
    upload = Upload(files, trusted=True, uploader=admin, over=agent)
    upload.warnings += _passthrough_warnings(upload.loaded.spec)
    if agent is None:
        return register(None, upload)
    return agent if latest(agent).digest == upload.digest else add_version(agent, upload)


def list_last(agent: Agent) -> None:
    """Date an installed agent before the others, so that it displaces none in a newest-first list.

    A client that takes the first agent then gets the same one after an upgrade has shipped more.
    """
    with write_tx():
        oldest = Agent.objects.filter(owner=None).earliest("created_at").created_at
        Agent.objects.filter(id=agent.id).update(created_at=oldest - timedelta(microseconds=1))


def replace(agent: Agent, user: User, files: Files) -> Agent:
    """Store a new version. A masked key keeps its value. Running turns end on the old version."""
    require_control(agent, user)
    upload = Upload(files, trusted=user.is_superuser, uploader=user, over=agent)
    if upload.name != agent.name:
        raise Invalid(f"The bundle is named {upload.name}, but the agent is {agent.name}.")
    return add_version(agent, upload)


def add_version(agent: Agent, upload: Upload, check: Callable[[int], None] | None = None) -> Agent:
    """`check` gets the number of the version that this replaces, and may raise to refuse it."""
    with upload.stored() as version:
        Agent.objects.filter(id=agent.id).update(
            version=F("version") + 1, updated_at=timezone.now()
        )
        agent.refresh_from_db()
        if check:
            check(agent.version - 1)
        version.agent, version.number = agent, agent.version
        version.save()
    return agent


def remove(agent: Agent, user: User) -> None:
    """Raises `Conflict` while sessions use the agent, unless they are other users' forks."""
    require_control(agent, user)
    using = Session.with_hidden.filter(agent=agent)
    if agent.owner_id and not using.filter(owner=agent.owner_id).exists():
        for root in Session.objects.filter(id__in=using.values("root")):
            _replace_in_fork(root, agent)
    try:
        with write_tx():
            keys = list(agent.versions.values_list("bundle", flat=True))
            Agent.objects.filter(id=agent.id).delete()
    except ProtectedError:
        raise Conflict(f"Sessions still use {agent.name}; delete them first.") from None
    blobs.remove(keys)


def _replace_in_fork(root: Session, agent: Agent) -> None:
    """The fork keeps its transcript, and gets an agent that only says what happened."""
    notice = "This agent's owner has deleted it. To continue, fork this session with another agent."
    placeholder = register(root.owner, _notice_agent(agent.name, notice))
    with suppress(NotFound), locked(root.id) as tree:
        stopping.stop(tree, tree.root, "Its agent was deleted.")
    with suppress(NotFound), locked(root.id) as tree:
        using = Session.with_hidden.filter(root=root, agent=agent)
        Turn.objects.filter(session__in=using).update(agent_version=placeholder.version)
        using.update(agent=placeholder)


def _notice_agent(name: str, notice: str) -> Upload:
    executor = {"harness": "scripted", "script": [notice]}
    file = {"name": name, "prompt": notice, "executor": executor}
    return Upload({"agent.yaml": to_json(file).encode()}, trusted=False)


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
    # Not from the cached definition, because a key rotation moves the bundle.
    row = agent.versions.defer("spec").get(number=version or agent.version)
    return archive.unpack(row.decrypt(blobs.read(row.bundle)))


def file_of(agent: Agent, version: int | None, path: str) -> bytes:
    """Returns a skill's or a tool's file, unmasked. Never use it for the agent's YAML files."""
    return _files_with_keys(agent, version)[path]


def is_installed(name: str) -> bool:
    return Agent.objects.filter(owner=None, name=name).exists()
