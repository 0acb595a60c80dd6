"""The commands here are only parsed, never run."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.policies.builtins import shell
from tests.support.policies import Bench, builtin

VERDICTS = {
    "DENY": [
        "git push --force",
        "git -C repo push -uf origin main",
        "git push origin +main",
        "git push origin :main",
        "git reset --hard origin/main",
        "rm -rf /",
        "/bin/rm -r -f /*",
        "rm --recursive ~/",
        'rm -fr "$HOME"',
        "rm -rf /tmp/../usr/lib",
        "dd if=image of=/dev/sda",
        "mkfs.ext4 disk",
    ],
    "ASK": ["git push origin main", "rm -rf build", "rm -r /tmp/build", "gh pr merge 3"],
    "ALLOW": ["ls -R /", "git status", "git commit -m 'git push -f'", "rm a.txt", "echo rm -rf /"],
}
DISGUISES = [
    lambda command: f"true && {command}; true",
    lambda command: f"# it's a comment\n{command}",
    lambda command: f"({command}) | cat",
    lambda command: f"if true; then {command}; fi",
    lambda command: f"A=1 sudo -u root timeout 5 bash -lc {shlex.quote(command)}",
    lambda command: f"eval {shlex.quote(command)}",
    lambda command: f"echo $({command})",
]


@pytest.mark.parametrize(
    ("command", "result"), [(each, result) for result in VERDICTS for each in VERDICTS[result]]
)
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.sampled_from(DISGUISES), max_size=3))
def test_blast_radius_judges_a_command_however_it_is_wrapped(command, result, disguises):
    for disguise in disguises:
        command = disguise(command)
    assert Bench(builtin("orchestration.blast_radius")).shell(command).result == result


@pytest.mark.parametrize("script", ['echo "$(git push -f)"', "cat <<X\nit's\nX\ngit push -f"])
def test_quoting_hides_no_command(script):
    assert ["git", "push", "-f"] in shell.commands(script)


def test_without_gate_pushes_only_the_catastrophic_is_stopped():
    bench = Bench(builtin("orchestration.blast_radius", gate_pushes=False))
    assert [bench.shell(c).result for c in ["git push", "git push -f"]] == ["ALLOW", "DENY"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab '\"\\$;&#-=", max_size=8), max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    assert list(shell.commands(shlex.join(["echo", *words]))) == [["echo", *words]]


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("ls && cd /etc", "DENY"),
        ("cd", "DENY"),
        ("cd /srv/app/../other", "DENY"),
        ("git -C /etc status", "DENY"),
        ("git worktree add ../x", "DENY"),
        ("cd /srv/app/src && make", "ALLOW"),
        ("git worktree list", "ALLOW"),
        ("git commit -C HEAD", "ALLOW"),
        ("echo cd /etc", "ALLOW"),
    ],
)
def test_working_dir(command, result):
    policy = builtin("working_dir.block_working_dir_changes", allowed_dirs=["/srv/app"])
    assert Bench(policy).shell(command).result == result
