"""Settings and commands: each is documented, and a wrong value is named."""

import re

import pytest

from tests.support.processes import ROOT

MANUAL = (ROOT / "docs/configuration.md").read_text()


def test_the_manual_has_every_setting_and_no_other():
    read = set(re.findall(r'env\.\w+\(\s*"(\w+)"', (ROOT / "omnigent/settings.py").read_text()))
    listed = set(re.findall(r"(?m)^\| `((?:OMNIGENT|DATABASE|REDIS)_\w+)` \|", MANUAL))

    assert listed == read


def test_the_manual_has_every_command_with_its_flags():
    for module in (ROOT / "omnigent/management/commands").glob("[a-z]*.py"):
        row = re.search(rf"(?m)^\| `{module.stem}\b.*", MANUAL)
        assert row, f"docs/configuration.md lacks {module.stem}"
        flags = re.findall(r'"(--[a-z-]+)"', module.read_text())
        assert [flag for flag in flags if flag not in row[0]] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OMNIGENT_LEASE_SECONDS", "5m"),
        ("OMNIGENT_LEASE_SECONDS", "0"),
        ("OMNIGENT_EVENT_DAYS", "nan"),
        ("OMNIGENT_RUNNER_THREADS", "2.5"),
        ("OMNIGENT_LOG_JSON", "ture"),
        ("OMNIGENT_LOG_LEVEL", "loud"),
        ("DATABASE_URL", "mysql://me:heron@127.0.0.1/db"),
        ("REDIS_URL", ":heron@127.0.0.1:6379"),
    ],
)
def test_a_wrong_value_is_named(own_server, name, value):
    ended = own_server().manage("doctor", env={name: value})

    assert ended.returncode == 1
    assert ended.stderr.startswith(f"{name} must ")
    assert "heron" not in ended.stderr


def test_empty_means_unset_and_case_and_spaces_do_not_matter(own_server):
    env = {"OMNIGENT_PORT": "", "OMNIGENT_LEASE_SECONDS": " 1e1\r", "OMNIGENT_LOG_JSON": "True "}
    show = "from django.conf import settings as s; print(s.PORT, s.LEASE_SECONDS, s.LOGGING)"

    ended = own_server().manage("shell", "--no-imports", "-c", show, env=env)

    assert ended.stdout.startswith("8000 10.0 "), ended.stderr
    assert "'formatter': 'json'" in ended.stdout
