"""The tables. Rows of a session tree change only through `sessions_app.lifecycle`."""

from sessions_app.models.accounts import LoginAttempt, Token
from sessions_app.models.agents import Agent, AgentVersion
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
from sessions_app.models.items import Item, WholeOutput
from sessions_app.models.policies import Policy, Ruling, UserPolicyState
from sessions_app.models.receipts import Receipt
from sessions_app.models.runners import Runner
from sessions_app.models.sessions import Session
from sessions_app.models.shares import Share
from sessions_app.models.tallies import Tally
from sessions_app.models.timers import Timer
from sessions_app.models.turns import Turn
from sessions_app.models.usage import Usage

__all__ = [
    "Agent",
    "AgentRecord",
    "AgentVersion",
    "Call",
    "Comment",
    "Dispatch",
    "Elicitation",
    "Environment",
    "Event",
    "Fact",
    "FormerName",
    "Grant",
    "Hold",
    "Item",
    "LoginAttempt",
    "Membership",
    "Notice",
    "Nudge",
    "Policy",
    "Question",
    "Receipt",
    "Report",
    "Rule",
    "Ruling",
    "Runner",
    "Session",
    "Share",
    "Tally",
    "Timer",
    "Todo",
    "Token",
    "Turn",
    "Usage",
    "UserPolicyState",
    "WholeOutput",
    "Work",
]
