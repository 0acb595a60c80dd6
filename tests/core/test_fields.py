from datetime import UTC, datetime

import pytest

from omnigent.core.fields import UnixSeconds
from sessions_app import wire
from sessions_app.models import Runner


@pytest.mark.django_db
@pytest.mark.parametrize("microsecond", [0, 500_000, 999_999])
def test_the_database_and_python_compute_the_same_unix_time(microsecond):
    moment = datetime(2040, 12, 31, 23, 59, 59, microsecond, UTC)
    Runner.objects.create(id="runner", online_until=moment)

    stored = Runner.objects.values_list(UnixSeconds("online_until"), flat=True).get()

    assert stored == wire.seconds(moment) == 2240611199
