"""A prepared statement gives, and stores, what the ORM would."""

from datetime import timedelta

import pytest
from django.db import DatabaseError
from django.forms import model_to_dict
from django.utils import timezone

from omnigent.core.prepared import insert, insert_all, prepared, update
from sessions_app import accounts
from sessions_app.models import Agent, Item, Session

pytestmark = pytest.mark.django_db


@pytest.fixture
def session():
    agent = Agent.objects.create(name="a")
    row = Session(owner=accounts.admin(), agent=agent, title="100% 'é' %s", labels={"k": [None]})
    row.root_id = row.id
    return insert(row)


def since(moment):
    return Session.objects.filter(created_at__gte=moment, title__contains="%")


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: rows.values("labels", "created_at", "archived", "agent__name"),
        lambda rows: rows.values_list("error", "updated_at"),
        lambda rows: rows.values_list("labels", flat=True),
    ],
)
def test_values_are_those_of_the_queryset(session, shape):
    query = prepared(lambda moment: shape(since(moment)))

    assert query(session.created_at) == list(shape(since(session.created_at))) != []
    assert query(timezone.now() + timedelta(seconds=1)) == []


def test_an_instance_comes_with_its_related_rows(session, django_assert_num_queries):
    query = prepared(lambda key: Session.objects.select_related("agent").filter(id=key))

    with django_assert_num_queries(1):
        found = query.first(session.id)
        assert (model_to_dict(found), found.agent.name) == (model_to_dict(session), "a")


def test_a_keyword_shapes_the_query(session):
    insert_all([Item(session=session, round=n, data={}) for n in range(3)])
    rounds = Item.objects.values_list("round", flat=True)
    query = prepared(lambda key, *, order: rounds.filter(session_id=key).order_by(order))

    assert query(session.id, order="round") == [0, 1, 2]
    assert query(session.id, order="-round") == [2, 1, 0]


def test_an_insert_learns_its_key(session):
    item = insert(Item(session=session, round=1, data={"a": 1}))

    assert Item.objects.get(seq=item.seq).data == {"a": 1}


def test_an_update_stores_only_the_named_fields(session):
    session.title, session.error = None, {"code": "x"}
    update(session, ["error"])

    assert Session.objects.values_list("title", "error").get() == ("100% 'é' %s", {"code": "x"})


def test_an_update_of_a_row_that_is_gone_raises(session):
    Session.objects.all().delete()

    with pytest.raises(DatabaseError, match="is not stored"):
        update(session, ["title"])


def test_a_statement_that_would_lose_an_argument_is_refused():
    among = prepared(lambda *ids: Item.objects.filter(session__in=ids))

    with pytest.raises(TypeError, match="loses an argument"):
        among("a", "b")
