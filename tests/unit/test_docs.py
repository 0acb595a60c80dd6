"""The README and the manual: their links lead somewhere, and their agents load."""

import re

import pytest
from markdown_it import MarkdownIt

from sessions_app.agents.load import load
from sessions_app.prices import has_price
from tests.support.processes import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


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
    blocks = (token.content for token in tokens(page) if token.info == "yaml")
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


def test_the_readmes_team_has_a_child_and_a_budget_that_can_be_counted():
    team = load({"team.yaml": agents(README)[0].encode()}).spec

    assert team.sub_agents
    assert has_price(team.executor, team.executor.model)
