from contextlib import ExitStack

import pytest

from tests.support.origin import Origin
from tests.support.processes import need


@pytest.fixture
def serve(bubblewrap):
    need("curl")
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Origin(**options))


@pytest.fixture
def origin(serve):
    return serve()
