import pytest

from omnigent.core.errors import Invalid
from sessions_app.agents.spec import PolicySpec
from sessions_app.policies import registry

TYPED = """
from omnigent.policies.schema import PolicyCallable, PolicyEvent, PolicyResponse, request_user_text

def factory(word: str) -> PolicyCallable:
    def check(event: PolicyEvent) -> PolicyResponse | None:
        return PolicyResponse(result="DENY") if word in request_user_text(event["data"]) else None
    return check
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build(source, name="factory"):
        package = tmp_path / tmp_path.name
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "rules.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        handler = f"{package.name}.rules.{name}"
        return registry.build(PolicySpec(name="p", handler=handler, params={"word": "x"}))

    return build


def test_a_module_can_use_omnigents_types(build):
    policy = build(TYPED)
    assert policy({"data": {"user_content": "a x"}}) == {"result": "DENY"}
    assert policy({"data": {"user_content": "a"}}) is None


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        ("from omnigent.policies.schema import Nope", "cannot import name 'Nope'"),
        ("", "has no attribute 'factory'"),
    ],
)
def test_the_real_import_error_is_shown(build, source, cause):
    with pytest.raises(Invalid, match=cause):
        build(source)
