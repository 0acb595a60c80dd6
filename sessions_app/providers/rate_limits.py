"""A provider's rate limits, which hold across all processes because they are counted in rows.

Each call takes a `RateLimitTicket`. Whoever adds or finishes one also grants the waiting tickets
that now fit, and the runners' sweep does so as time passes. A provider's tickets are granted under
its lock, which is never held together with a tree's.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Sum
from django.template.defaultfilters import pluralize
from django.utils import timezone

from omnigent.core.bus import PROVIDER_CHANGES, bus
from omnigent.core.db import lock_names, write_tx
from omnigent.core.prepared import insert, prepared, update_if
from sessions_app.lifecycle import leases, phases, scheduling, transactions
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.sweeping import for_each, only_if
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Provider, Session, Turn
from sessions_app.models import RateLimitTicket as Ticket
from sessions_app.providers import environment
from sessions_app.providers.resolved import ResolvedExecutor
from sessions_app.wire import events

State = Ticket.State

WINDOW = timedelta(minutes=1)
# A provider counts a request from when it arrives, which is this long after its start at most.
TIME_TO_ARRIVE = timedelta(seconds=3)
# A grant that no runner has used by then goes to another call.
GRANT_TIMEOUT = timedelta(seconds=10)
# For a call outside a turn, which has no lease to show that its process is alive.
TIMEOUT_WITHOUT_TURN = timedelta(minutes=2)
MAX_PAUSE = timedelta(minutes=10)
_PENDING = (State.WAITING, State.GRANTED)


@prepared
def _provider(provider_id: str) -> QuerySet[Provider]:
    return Provider.objects.filter(id=provider_id).only("paused_until", *Provider.LIMITS)


@prepared
def _open_tickets(turn_id: str) -> QuerySet[Ticket]:
    return Ticket.objects.filter(turn_id=turn_id).exclude(state=State.FINISHED)


@prepared
def _state(key: int) -> QuerySet[Ticket, str]:
    return Ticket.objects.filter(pk=key).values_list("state", flat=True)


@prepared
def _used(provider_id: str, now: datetime) -> QuerySet[Ticket, Any]:
    """How much of each limit is taken. There is no row if nothing is."""
    counted = Q(state=State.GRANTED) | Q(counts_until__gt=now)
    tickets = Ticket.objects.filter(provider_id=provider_id).exclude(state=State.WAITING)
    sums = tickets.values("provider_id").annotate(
        max_concurrency=Count("pk", filter=~Q(state=State.FINISHED)),
        requests_per_minute=Count("pk", filter=counted),
        tokens_per_minute=Sum("tokens", filter=counted, default=0),
    )
    return sums.values_list(*Provider.LIMITS)


def enter(provider_id: str, tokens: int, lease: Lease | None, *, holds_thread: bool) -> Ticket:
    """Join the provider's queue, or return to the turn's place in it."""
    with _locked(provider_id) as provider:
        ticket = Ticket(provider_id=provider_id)
        if lease:
            for own in _open_tickets(lease.turn.id):
                if own.state == State.STARTED:  # A lost runner's, or a failed `finish`.
                    write(own, state=State.FINISHED)
                elif own.provider_id == provider_id:
                    ticket = own
            ticket.turn_id, ticket.fence = lease.turn.id, lease.turn.fence
            ticket.user_id, ticket.root_id = lease.root.owner_id, lease.root.id
        if tokens > (ticket.tokens or 0) or (provider and provider.is_paused):
            ticket.state = State.WAITING  # What was granted no longer covers it.
        ticket.tokens, ticket.holds_thread, ticket.updated_at = tokens, holds_thread, timezone.now()
        if ticket.pk:
            ticket.save()
        else:
            insert(ticket)
        if ticket.state == State.WAITING:
            _grant(provider_id, provider, asking=ticket.pk)
    return ticket


def try_start(ticket: Ticket) -> bool:
    """Start a ticket's call if it has been granted."""
    now = timezone.now()
    started = {"updated_at": now, "counts_until": now + TIME_TO_ARRIVE + WINDOW}
    if stored_state(ticket) == State.GRANTED:
        with write_tx():
            update_if(ticket, {"state": State.STARTED, **started}, "state", (State.GRANTED,))
    return ticket.state == State.STARTED


def stored_state(ticket: Ticket) -> str | None:
    """None if the ticket has been discarded, because its caller seemed to be gone."""
    return _state.first(ticket.pk)


def park_if_waiting(ticket: Ticket, lease: Lease, provider_name: str) -> bool:
    """Looking and parking are one transaction of the tree, so a grant cannot be missed."""
    with lease.tx() as tree:
        if stored_state(ticket) != State.WAITING:
            return False
        leases.park(tree, lease.turn, phases.RATE_LIMIT)
        _announce(tree, lease.turn, provider_name)
        return True


def announce_wait(lease: Lease | None, provider_name: str | None) -> None:
    """Tell the stream that a turn waits on its thread or, with no name, that it goes on."""
    if lease:
        with lease.tx() as tree:
            _announce(tree, lease.turn, provider_name)


def finish(ticket: Ticket, tokens: int = 0) -> None:
    """Give back a ticket's slot. The tokens that the provider reported replace the estimate."""
    with _locked(ticket.provider_id) as provider:
        row = Ticket.objects.filter(pk=ticket.pk)
        if ticket.state == State.STARTED:
            now = timezone.now()
            arrived = min(now, ticket.updated_at + TIME_TO_ARRIVE)
            counted = {"tokens": tokens or ticket.tokens, "counts_until": arrived + WINDOW}
            row.update(state=State.FINISHED, **counted)
        else:
            row.delete()
        _grant(ticket.provider_id, provider)


def pause(executor: ResolvedExecutor, seconds: float) -> None:
    """Start no call to the executor's provider for `seconds`, in any process."""
    until = timezone.now() + timedelta(seconds=min(seconds, MAX_PAUSE.total_seconds()))
    with write_tx():
        providers = Provider.objects.filter(id=executor.provider_id or "")
        if executor.provider_id is None:
            unsaved = environment.unsaved_provider(executor.provider_name or "")
            Provider.objects.bulk_create([unsaved], ignore_conflicts=True)
            providers = Provider.objects.filter(owner=None, slug=unsaved.slug)
        providers.filter(Q(paused_until=None) | Q(paused_until__lt=until)).update(
            paused_until=until
        )
        announce_change()


def announce_change() -> None:
    """After the commit, have running turns look their provider up again."""
    transaction.on_commit(lambda: bus().publish(PROVIDER_CHANGES, True))


def reason_for(session: Session) -> str | None:
    """What a session's turn waits for, in words, if that is a provider."""
    if session.active_turn_id and (provider_id := _awaited.first(session.active_turn_id)):
        return next(map(_reason, Provider.objects.filter(id=provider_id)), None)
    return None


def waiting_turns(root_id: str) -> set[str | None]:
    waiting = Ticket.objects.filter(root_id=root_id, state=State.WAITING)
    return set(waiting.values_list("turn_id", flat=True))


@prepared
def _awaited(turn_id: str) -> QuerySet[Ticket, str]:
    waiting = Ticket.objects.filter(turn_id=turn_id, state=State.WAITING)
    return waiting.values_list("provider_id", flat=True)


def _reason(provider: Provider) -> str:
    if provider.is_paused:
        return (
            f"{provider.name}, which asked for a pause until {provider.paused_until:%H:%M:%S} UTC"
        )
    limits = describe_limits(provider)
    return f"the rate limit of {provider.name}" + (f" ({limits})" if limits else "")


def describe_limits(provider: Provider) -> str:
    units = ("call{} at once", "request{} a minute", "token{} a minute")
    values = zip((getattr(provider, limit) for limit in Provider.LIMITS), units, strict=True)
    return ", ".join(
        f"{value:,} {unit.format(pluralize(value))}" for value, unit in values if value
    )


def _unsettled(now: datetime) -> QuerySet[Ticket]:
    return Ticket.objects.filter(~Q(state=State.FINISHED) | Q(counts_until__lte=now))


@only_if(_unsettled)
def sweep() -> None:
    """Take back the tickets of callers that are gone, and grant what time has made room for."""
    states = set(_unsettled(timezone.now()).values_list("provider_id", "state").distinct())
    providers = {provider_id for provider_id, _ in states}
    for_each(f"{__name__}.sweep", [(each, each) for each in providers], _sweep_provider)
    if any(state == State.GRANTED for _, state in states):
        _resume_granted()  # In case the process that granted them has crashed.


def _sweep_provider(provider_id: str, _: Any) -> None:
    with _locked(provider_id) as provider:
        now, tickets = timezone.now(), Ticket.objects.filter(provider_id=provider_id)
        tickets.filter(state=State.FINISHED, counts_until__lte=now).delete()
        abandoned = tickets.exclude(_has_live_caller(now))
        abandoned.filter(state=State.STARTED).update(state=State.FINISHED)
        abandoned.filter(state__in=_PENDING).delete()
        unused = tickets.filter(state=State.GRANTED, updated_at__lt=now - GRANT_TIMEOUT)
        unused.update(state=State.WAITING)
        _grant(provider_id, provider)


def _has_live_caller(now: datetime) -> Q:
    turn = Turn.objects.filter(id=OuterRef("turn_id"))
    same_claim = turn.filter(fence=OuterRef("fence"))
    suspended = same_claim.filter(state__in=(Turn.State.PARKED, Turn.State.QUEUED))
    resumed = turn.filter(fence=OuterRef("fence") + 1, state=Turn.State.RUNNING)
    return (
        Q(Exists(same_claim.filter(state=Turn.State.RUNNING)))
        | Q(Exists(suspended) | Exists(resumed), state__in=_PENDING)
        | Q(turn=None, updated_at__gt=now - TIMEOUT_WITHOUT_TURN)
    )


@contextmanager
def _locked(provider_id: str) -> Iterator[Provider | None]:
    """Yields None if the provider has been deleted, which lets every call through to fail."""
    with write_tx(provider_id):
        lock_names(f"provider {provider_id}")
        yield _provider.first(provider_id)


def _grant(provider_id: str, provider: Provider | None, asking: int | None = None) -> None:
    """Grant waiting tickets, in a fair order, until the next one does not fit."""
    now, provider = timezone.now(), provider or Provider()
    if provider.is_paused or not (room := _Room.left(provider_id, provider, now)).fits(0):
        return
    tickets, granted = Ticket.objects.filter(provider_id=provider_id), []
    for key, tokens in _in_fair_order(tickets):
        if not room.fits(tokens):
            break
        room.take(tokens)
        granted.append(key)
    tickets.filter(pk__in=granted).update(state=State.GRANTED, updated_at=now)
    if others := set(granted) - {asking}:
        transaction.on_commit(partial(_resume_granted, others))


@dataclass
class _Room:
    """What is left of a provider's limits."""

    slots: float
    requests: float
    tokens: float
    is_unused: bool

    @classmethod
    def left(cls, provider_id: str, provider: Provider, now: datetime) -> "_Room":
        used = _used.first(provider_id, now) or (0, 0, 0)
        slots, requests, tokens = (
            (getattr(provider, limit) or float("inf")) - taken
            for limit, taken in zip(Provider.LIMITS, used, strict=True)
        )
        return cls(slots, requests, tokens, is_unused=not used[1])

    def fits(self, tokens: int) -> bool:
        """A call that is larger than the whole limit on tokens gets a minute to itself."""
        return self.slots > 0 and self.requests > 0 and (tokens <= self.tokens or self.is_unused)

    def take(self, tokens: int) -> None:
        self.slots, self.requests = self.slots - 1, self.requests - 1
        self.tokens, self.is_unused = self.tokens - tokens, False


def _in_fair_order(tickets: QuerySet[Ticket]) -> Iterator[tuple[int, int]]:
    """Yields each waiting ticket's key and tokens.

    Calls that hold a thread come first. Then users take turns, starting with the one who was served
    longest ago, and so do each user's trees. A tree's own calls go in order of arrival.
    """
    users: dict[int, dict[str, deque[tuple[int, int]]]] = defaultdict(lambda: defaultdict(deque))
    waiting = tickets.filter(state=State.WAITING).order_by("pk")
    for key, tokens, holds_thread, user, root in waiting.values_list(
        "pk", "tokens", "holds_thread", "user_id", "root_id"
    ):
        if holds_thread:
            yield key, tokens
        else:
            users[user][root].append((key, tokens))
    last_served: dict[int | str, float] = defaultdict(float)  # By user, and by tree.
    if sum(map(len, users.values())) > 1:
        served = tickets.exclude(state=State.WAITING).values_list("user_id", "root_id")
        for user, root, at in served.annotate(Max("updated_at")):
            last_served[user] = max(last_served[user], at.timestamp())
            last_served[root] = at.timestamp()
    latest = max(last_served.values(), default=0)
    while users:
        user = min(users, key=last_served.__getitem__)
        root = min(users[user], key=last_served.__getitem__)
        yield users[user][root].popleft()
        last_served[user] = last_served[root] = latest = latest + 1
        if not users[user][root]:
            del users[user][root]
        if not users[user]:
            del users[user]


def _resume_granted(only: set[int] | None = None) -> None:
    """Each ticket is checked again under its tree's lock, where its turn may just have parked."""
    parked = Ticket.objects.filter(
        state=State.GRANTED, turn__state=Turn.State.PARKED, turn__fence=F("fence")
    )
    granted = Ticket.objects.filter(state=State.GRANTED, holds_thread=False)
    due = granted.filter(pk__in=only) if only else parked
    transactions.sweep(due, "root_id", _resume)


def _resume(tree: Tree, ticket: Ticket) -> None:
    turn = scheduling.turn_in_state.first(str(ticket.turn_id), state=Turn.State.PARKED)
    if turn and turn.fence == ticket.fence:
        scheduling.requeue(tree, turn)
        _announce(tree, turn, None)


def _announce(tree: Tree, turn: Turn, provider_name: str | None) -> None:
    session = tree.session(turn.session_id)
    tree.emit(session, events.RateLimitWait(turn.id, provider_name))
