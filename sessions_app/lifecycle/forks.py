"""Copying a session's history into a new top-level session."""

from django.contrib.auth.models import User

from files.models import File
from omnigent.core.errors import Invalid
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.lifecycle import outputs
from sessions_app.lifecycle.tree import locked, planted
from sessions_app.models import Agent, Item, Policy, Session


def fork(
    source: Session,
    owner: User,
    *,
    title: str | None = None,
    up_to_response_id: str | None = None,
    agent: Agent | None = None,
    model_override: str | None = None,
) -> Session:
    """The copy has the items, files and policies under new ids, and no children and no runner."""
    with locked(source.root_id) as tree:  # Holds the files' bytes in place while they are shared.
        source = tree.session(source.id)
        items = Item.objects.filter(session=source).order_by("seq")
        if up_to_response_id:
            last = items.filter(response_id=up_to_response_id).last()
            if last is None:
                raise Invalid(
                    f"up_to_response_id: this session has no response {up_to_response_id}."
                )
            # A message that was queued meanwhile is stored earlier, but comes after that response.
            items = items.filter(seq__lte=last.seq).exclude(type="message", round__gt=last.round)
        copy = Session(
            owner=owner,
            agent=agent or source.agent,
            sub_agent_name=None if agent else source.sub_agent_name,
            title=title or f"Fork of {source.title or source.agent_name}"[:200],
            labels={k: v for k, v in source.labels.items() if not k.startswith("omnigent.")},
            variables=source.variables,
            policy_state=source.policy_state,
            model_override=model_override or (None if agent else source.model_override),
            reasoning_effort=source.reasoning_effort,
            round=source.round + 1,
        )
        with planted(copy):
            files = {file.id: file.copy_for(copy.id) for file in source.files.order_by("id")}
            File.objects.bulk_create(files.values())
            renamed = {old: file.id for old, file in files.items()}
            renamed |= {item.id: new_id() for item in items}
            long = [(item, item.id) for item in items if "total_chars" in item.data]
            Item.objects.bulk_create(_copy(item, copy, renamed) for item in items)
            for item, old_id in long:
                outputs.keep_whole([(item, outputs.read(old_id, item.data))])
            policies = list(source.policies.order_by("id"))
            for policy in policies:
                policy.id, policy.session = new_id(), copy
                policy.trusted &= owner.is_superuser
            Policy.objects.bulk_create(policies)
    return copy


def _copy(item: Item, session: Session, renamed: dict[str, str]) -> Item:
    if item.type == "message":
        for block in (*item.data["content"], *(item.private or {}).get("content", ())):
            _rename(block, "file_id", renamed)
    elif item.type == "resource_event":
        _rename(item.data, "resource_id", renamed)
        _rename(item.data.get("resource") or {}, "id", renamed)
    elif item.type == "compaction":
        _rename(item.data, "last_item_id", renamed)
    item.pk, item.id, item.session = None, renamed[item.id], session
    item.status = Item.Status.COMPLETED
    return item


def _rename(holder: Json, key: str, renamed: dict[str, str]) -> None:
    if holder.get(key) in renamed:
        holder[key] = renamed[holder[key]]
