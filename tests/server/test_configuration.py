"""A wrong setting stops the start, with a message that names it."""

import pytest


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
        ("REDIS_URL", "redis://:1?heron=@127.0.0.1:6379"),
        ("REDIS_URL", "redis://:heron;@127.0.0.1:6379"),
        ("REDIS_URL", "redis://:heron@127.0.0.1:6379/staging"),
    ],
)
def test_a_wrong_value_is_named(own_server, name, value):
    ended = own_server().manage("doctor", env={name: value})

    assert ended.returncode == 1
    assert ended.stderr.startswith(f"{name} must ")
    assert "heron" not in ended.stderr


@pytest.mark.parametrize("option", ["socket_timeout", "db", "ssl_ca_certs"])
def test_an_option_of_redis_url_that_would_not_work_is_named(own_server, option):
    ended = own_server().manage("runner", env={"REDIS_URL": f"redis://127.0.0.1:1?{option}=3"})

    assert ended.returncode == 1
    assert ended.stderr.startswith("REDIS_URL must ")
    assert f"`{option}`" in ended.stderr


def test_a_command_says_when_its_data_folder_is_new(own_server):
    server = own_server()
    assert "this is a new data folder" in server.manage("doctor").stdout

    first, second = server.manage("login"), server.manage("login")

    assert f"new data folder in {server.data}" in first.stderr
    assert second.stderr == ""
    assert "new data folder" not in server.manage("doctor").stdout


def test_empty_means_unset_and_case_and_spaces_do_not_matter(own_server):
    env = {"OMNIGENT_PORT": "", "OMNIGENT_LEASE_SECONDS": " 1e1\r", "OMNIGENT_LOG_JSON": "True "}
    show = "from django.conf import settings as s; print(s.PORT, s.LEASE_SECONDS, s.LOGGING)"

    ended = own_server().manage("shell", "--no-imports", "-c", show, env=env)

    assert ended.stdout.startswith("8000 10.0 "), ended.stderr
    assert "'formatter': 'json'" in ended.stdout
