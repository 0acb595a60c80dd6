"""The reference agrees with the code."""

import ast
import re

import pytest

from tests.docs import generate
from tests.support import manual
from tests.support.processes import ROOT


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_generated_page_is_current(name):
    assert manual.page(f"reference/{name}") == generate.render(name), "Run `make docs`."


def test_the_settings_page_has_every_setting_with_its_default_and_no_other():
    row = r"(?m)^\| `((?:OMNIGENT|DATABASE|REDIS|AWS|OTEL)_\w+)` \| (.*?) \|"
    documented = dict(re.findall(row, manual.page("reference/settings.md")))
    reads = {
        node.args[0].value: node.args[1:]
        for node in ast.walk(ast.parse((ROOT / "omnigent/settings.py").read_text()))
        if isinstance(node, ast.Call) and re.fullmatch(r"env\.\w+", ast.unparse(node.func))
        if isinstance(node.args[0], ast.Constant)
    }

    assert documented.keys() == reads.keys()
    for name, arguments in reads.items():
        if arguments and isinstance(default := arguments[-1], ast.Constant) and default.value != "":
            words = re.split(r"[\s`:]+", documented[name].replace(",", "").lower())
            assert str(default.value).lower() in words, name
