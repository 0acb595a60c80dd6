import pytest

from tests.support.terminal import Laptop


@pytest.fixture
def laptop(server, tmp_path):
    laptop = Laptop(tmp_path, server.url)
    yield laptop
    laptop.close()
