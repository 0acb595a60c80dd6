import pytest


@pytest.fixture
def api(person):
    """A new user's, to whom every conversation is new."""
    with person() as client:
        yield client
