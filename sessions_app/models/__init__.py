"""The tables. Rows of a session tree change only through `sessions_app.lifecycle`."""

from sessions_app.models.accounts import LoginAttempt, Token
from sessions_app.models.agents import Agent, AgentVersion
from sessions_app.models.allowed_hosts import AllowedHost
from sessions_app.models.automations import Delivery, Firing, Schedule, Trigger, Webhook
from sessions_app.models.calls import Call
from sessions_app.models.comments import Comment
from sessions_app.models.dispatches import Dispatch
from sessions_app.models.elicitations import Elicitation
from sessions_app.models.entries import Fact, Notice, Nudge, Question, Report, Rule, Todo, Work
from sessions_app.models.environments import (
    AgentRecord,
    Environment,
    FormerName,
    Grant,
    Hold,
    Membership,
)
from sessions_app.models.events import Event
from sessions_app.models.inputs import PendingInput
from sessions_app.models.items import CallOutcome, Item, WholeOutput
from sessions_app.models.model_requests import ModelRequest
from sessions_app.models.openai_requests import OpenAiRequest
from sessions_app.models.outcomes import Outcome
from sessions_app.models.policies import Policy, Ruling, UserPolicyState
from sessions_app.models.providers import Provider, RateLimitTicket, Secret
from sessions_app.models.read_marks import ReadMark
from sessions_app.models.receipts import Receipt
from sessions_app.models.runners import Runner
from sessions_app.models.search import SearchText
from sessions_app.models.sessions import Session
from sessions_app.models.shares import Share
from sessions_app.models.tallies import Tally
from sessions_app.models.timers import Timer
from sessions_app.models.turns import Turn
from sessions_app.models.usage import Usage, UsageLimits

__all__ = [
    "Agent",
    "AgentRecord",
    "AgentVersion",
    "AllowedHost",
    "Call",
    "CallOutcome",
    "Comment",
    "Delivery",
    "Dispatch",
    "Elicitation",
    "Environment",
    "Event",
    "Fact",
    "Firing",
    "FormerName",
    "Grant",
    "Hold",
    "Item",
    "LoginAttempt",
    "Membership",
    "ModelRequest",
    "Notice",
    "Nudge",
    "OpenAiRequest",
    "Outcome",
    "PendingInput",
    "Policy",
    "Provider",
    "Question",
    "RateLimitTicket",
    "ReadMark",
    "Receipt",
    "Report",
    "Rule",
    "Ruling",
    "Runner",
    "Schedule",
    "SearchText",
    "Secret",
    "Session",
    "Share",
    "Tally",
    "Timer",
    "Todo",
    "Token",
    "Trigger",
    "Turn",
    "Usage",
    "UsageLimits",
    "UserPolicyState",
    "Webhook",
    "WholeOutput",
    "Work",
]
