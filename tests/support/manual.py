"""Reading the pages under docs/."""

import re

from tests.support.processes import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def event_types():
    """Those that Omnigent has too, and our own."""
    _, _, stream = page("api.md").partition("## The stream")
    return [
        {
            name
            for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
            for name in re.findall("`(.*?)`", cell)
        }
        for table in stream.split("### Events that Omnigent does not have")
    ]
