import pytest

from tests.support.transcripts import cost_of_import


@pytest.mark.long
def test_memory_does_not_grow_with_the_file(own_server):
    server = own_server()
    (_, short), (_, long) = (cost_of_import(server, size, 3_000_000) for size in (10, 120))
    assert long - short < 40
