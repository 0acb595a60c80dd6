"""The examples in the tutorial and in every guide work as written."""

import pytest

from tests.docs import examples
from tests.support.processes import ROOT

PAGES = [ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/guides").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_work(page, own_server, model, tmp_path):
    examples.run(page, own_server, model, tmp_path)


class NoServer:
    """Enough of a server for a page that never calls it."""

    url, output, env = "unused", "", {"PATH": "/usr/bin:/bin", "OMNIGENT_DATA_DIR": "unused"}

    def __init__(self, **options):
        pass

    def start(self):
        return self


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "page.md:1 failed"),
        ("```sh fails\ntrue\n```", "page.md:1 failed"),
        ("```python\nraise SystemExit(1)\n```", "page.md:1 failed"),
        ("```sh\necho one\n```\n```text output\ntwo\n```", "page.md:4 is not in"),
        ("```yaml\nname: unsaved\n```", "page.md:1 needs title"),
        ("```sh\n# Not run in CI: it fails.\nfalse\n```", "no example that runs"),
        ("```sh\ntrue\n```\n<!-- model\nm: [{say: Hi}]\n-->", "never asked"),
    ],
)
def test_a_wrong_example_fails(text, complaint, model, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)

    with pytest.raises(AssertionError, match=complaint):
        examples.run(page, NoServer, model, tmp_path)
