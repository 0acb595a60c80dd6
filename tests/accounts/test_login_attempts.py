import pytest
from django.db.models import F

from sessions_app.accounts import login_attempts
from sessions_app.models import LoginAttempt

pytestmark = pytest.mark.django_db


@pytest.fixture
def checked(rf):
    """Guess, and say whether the password was looked at."""

    def guess(name, address, right=False):
        try:
            return (
                login_attempts.check_with_limits(
                    rf.post("/", REMOTE_ADDR=address), name, lambda: right
                )
                is right
            )
        except login_attempts.TooManyAttempts:
            return False

    return guess


@pytest.mark.parametrize(
    ("name", "address", "limit"),
    [
        ("dana", "10.0.0.1", 5),
        ("dana", "2001:db8::{}", 5),
        ("dana", "10.0.0.{}", 50),
        ("user-{}", "10.0.0.1", 50),
    ],
)
def test_each_limit_holds_until_its_window_has_passed(checked, name, address, limit):
    tries = [checked(name.format(n), address.format(n)) for n in range(limit + 2)]
    assert tries == [True] * limit + [False] * 2
    assert checked("other", "10.9.9.9")
    LoginAttempt.objects.update(created_at=F("created_at") - login_attempts.WINDOW)
    assert checked(name.format(0), address.format(0))


def test_a_right_password_resets_the_count_of_only_that_name(checked):
    for name in ["dana", "Sam", "SAM", "dana"] * 2:
        checked(name, "10.0.0.1")
    assert checked("dana", "10.0.0.1", right=True)
    assert [checked("dana", "10.0.0.1") for _ in range(2)] == [True, True]
    assert [checked("sam", "10.0.0.1") for _ in range(2)] == [True, False]
