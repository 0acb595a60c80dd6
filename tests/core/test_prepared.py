"""A prepared statement returns and stores what the ORM would."""

from datetime import timedelta

import pytest
from django.core.exceptions import FieldDoesNotExist
from django.db import DatabaseError
from django.forms import model_to_dict
from django.utils import timezone

from omnigent.core.prepared import insert, insert_all, new, prepared, update
from sessions_app.accounts import users
from sessions_app.models import Agent, Item, Session

pytestmark = pytest.mark.django_db


@pytest.fixture
def session():
    agent = Agent.objects.create(name="a")
    row = Session(owner=users.admin(), agent=agent, title="100% 'é' %s", labels={"k": [None]})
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
        assert model_to_dict(found) == model_to_dict(session)
        assert found.agent.name == "a"


def test_a_related_row_may_be_missing(session):
    query = prepared(lambda key: Session.objects.select_related("parent__agent").filter(id=key))

    assert query.first(session.id).parent is None


def test_a_new_row_is_what_its_constructor_makes(session):
    given = {"id": "item", "session": session, "round": 1, "created_at": session.created_at}

    assert model_to_dict(new(Item, **given)) == model_to_dict(Item(**given))
    assert new(Item, **given).session is session
    assert new(Session).labels is not new(Session).labels
    with pytest.raises(FieldDoesNotExist):
        new(Item, colour="red")


def test_a_keyword_shapes_the_query(session):
    insert_all([Item(session=session, round=n, data={}) for n in range(3)])
    rounds = Item.objects.values_list("round", flat=True)
    query = prepared(lambda key, *, order: rounds.filter(session_id=key).order_by(order))

    assert query(session.id, order="round") == [0, 1, 2]
    assert query(session.id, order="-round") == [2, 1, 0]


def test_an_insert_sets_its_primary_key(session):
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
