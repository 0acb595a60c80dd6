"""The README and the manual: their links lead somewhere, and their agents load."""

import re

import pytest
from markdown_it import MarkdownIt

from sessions_app.agents.load import load
from sessions_app.lifecycle.inputs import RULES
from tests.support.processes import ROOT

README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """Each link and image within the repository, as a path and an anchor."""
    for part in (part for token in tokens(page) for part in token.children or []):
        address = part.attrs.get("href") or part.attrs.get("src")
        if address and "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    titles = (found[i + 1].content for i, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def agents(page):
    blocks = (token.content for token in tokens(page) if token.info.startswith("yaml"))
    return [block for block in blocks if re.search("(?m)^name: ", block)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} <= {README}


@pytest.mark.parametrize("page", list(filter(agents, PAGES)), ids=lambda page: page.name)
def test_each_agent_loads_cleanly(page):
    for text in agents(page):
        name = "config.yaml" if "spec_version" in text else "agent.yaml"
        assert load({name: text.encode()}).warnings == ()


def test_the_readmes_team_is_the_one_that_the_tutorial_runs():
    assert agents(README) == agents(ROOT / "docs/tutorial.md")[-1:]


def test_the_table_of_input_kinds_is_the_engines():
    text = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \|[^|]+\|((?: (?:yes|no) \|){4})$", text)

    said = {
        kind: tuple(word == "yes" for word in re.findall(r"\w+", cells)) for kind, cells in rows
    }
    assert said == RULES
