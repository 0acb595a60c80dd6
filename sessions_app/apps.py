"""The app's name in the admin, and the features that attach to the engine's hooks."""

from django.apps import AppConfig
from django.conf import settings


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Agents and sessions"

    def ready(self) -> None:
        from sessions_app.automation import firings, webhooks
        from sessions_app.coordination import answered_questions, presence
        from sessions_app.lifecycle import hooks, resolutions
        from sessions_app.observability import metrics
        from sessions_app.policies import approvals, rules, stored_decisions
        from sessions_app.usage import caps
        from sessions_app.workspaces import folders

        hooks.child_creating.connect(rules.inherit_labels)
        hooks.session_stopped.connect(presence.halt)
        hooks.session_archived.connect(presence.end)
        hooks.sessions_deleted.connect(presence.delete_records)
        hooks.sessions_purging.connect(folders.free)
        hooks.cap_is_reached.connect(caps.is_reached)
        hooks.turn_starting.connect(presence.revive)
        hooks.turn_claiming.connect(metrics.time_queue_wait)
        hooks.turn_abandoning.connect(stored_decisions.discard_pending)
        hooks.turn_ended.connect(metrics.count_turn)
        hooks.run_ended.connect(webhooks.run_ended)
        hooks.run_ended.connect(firings.record_outcome)
        hooks.tree_paused.connect(webhooks.tree_paused)
        hooks.person_asked.connect(webhooks.person_asked)
        hooks.elicitation_resolved.connect(resolutions.after_question)
        hooks.elicitation_resolved.connect(approvals.after_approval)
        hooks.elicitation_resolved.connect(answered_questions.apply_answer)
        hooks.withholds_child_text.connect(stored_decisions.checks_tool_results)
        if settings.TRACES:
            _connect_traces()


def _connect_traces() -> None:
    from sessions_app.lifecycle import hooks
    from sessions_app.observability.traces import callers, export, spans

    export.provider()  # An invalid variable stops the process now, and not in a turn.
    hooks.turn_starting.connect(callers.join_trace)
    hooks.turn_ended.connect(spans.turn_ended)
    hooks.call_ended.connect(spans.call_ended)
    hooks.task_ended.connect(spans.task_ended)
    hooks.run_ended.connect(spans.task_ended)
