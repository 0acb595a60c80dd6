import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.people import PROXY, Visitor, behind_proxy

PASSWORD = "a long walk to the shed"


@pytest.fixture
def name():
    return f"user-{secrets.token_hex(4)}@example.com"


def set_password(visitor, password=PASSWORD, **more):
    fields = {"new_password1": password, "new_password2": password, **more}
    return visitor.submit("/account/password", **fields).status_code


def log_in(visitor, name, password):
    return visitor.submit("/login", username=name, password=password).status_code


@pytest.mark.long
def test_guesses_are_throttled_by_name_and_address_across_processes(own_server, name):
    first = own_server(flags=(), env={"OMNIGENT_PROXIES": PROXY})
    first.start()
    owner = Visitor(first)
    owner.get(first.manage("login", name).stdout.strip())
    assert set_password(owner) == 302
    assert behind_proxy(first, name).get("/v1/me").status_code == 401  # No OMNIGENT_PROXY_AUTH.

    def guess(number):  # The client writes the first address, and the proxy the last.
        return log_in(behind_proxy(first, address=f"10.1.1.{number}, 10.0.0.1"), name, "wrong")

    with ThreadPoolExecutor(8) as pool:
        checked = list(pool.map(guess, range(8))).count(200)
    assert checked <= 5
    assert [guess(9) for _ in range(checked, 6)] == [200] * (5 - checked) + [429]
    first.restart()
    assert log_in(behind_proxy(first, address="10.0.0.1"), name, PASSWORD) == 429
    assert log_in(behind_proxy(first, address="10.0.0.2"), name, PASSWORD) == 302


def test_a_password_change_needs_the_old_one_or_a_link_and_ends_other_logins(locked_server, name):
    assert set_password(behind_proxy(locked_server, name)) == 302
    old, new = Visitor(locked_server), Visitor(locked_server)
    assert log_in(old, name, PASSWORD) == 302
    assert set_password(old, "another fine phrase", old_password="wrong") == 200

    link = locked_server.manage("login", name).stdout.strip()
    new.head(link)  # A preview of the link does not use it up.
    assert new.get(link).status_code == 302
    assert set_password(new, "another fine phrase") == 302
    assert old.get("/v1/me").status_code == 401
    assert new.get("/v1/me").status_code == 200


def test_a_login_is_csrf_checked_and_leads_nowhere_else(locked_server, name):
    set_password(behind_proxy(locked_server, name))
    visitor = Visitor(locked_server)
    answer = visitor.submit("/login", username=name, password=PASSWORD, next="//elsewhere.example")
    assert answer.headers["location"] == "/"
    for path in ("/v1/sessions", "/account/tokens", "/logout"):
        assert visitor.post(path).status_code == 403


def test_a_token_reads_pages_and_makes_no_other_token(locked_server, name):
    token = behind_proxy(locked_server, name).new_token()
    holder = Visitor(locked_server, {"Authorization": f"Bearer {token}"})
    assert name in holder.get("/account").text
    assert holder.submit("/account/tokens", name="more").headers["location"].startswith("/login")


def test_forwarded_email_counts_only_from_the_proxy(locked_server, name):
    me = behind_proxy(locked_server, name).get("/v1/me").json()
    assert me == {"user_id": name, "is_admin": False}
    direct = Visitor(locked_server, {"X-Forwarded-Email": name, "X-Forwarded-For": PROXY})
    assert direct.get("/v1/me").status_code == 401
    assert direct.get("/account").status_code == 302
    for claimed in (None, "local", "__public__"):
        assert behind_proxy(locked_server, claimed).get("/v1/me").status_code == 401


def test_a_public_https_url_secures_cookies_and_names_links(own_server):
    url = "https://agents.example.com"
    server = own_server(flags=(), env={"OMNIGENT_PUBLIC_URL": url, "OMNIGENT_PROXIES": PROXY})
    link = server.start().manage("login").stdout.strip()
    assert link.startswith(f"{url}/login/")
    headers = {"Host": "agents.example.com", "X-Forwarded-Proto": "https"}
    answer = behind_proxy(server).get(link.removeprefix(url), headers=headers)
    assert "max-age" in answer.headers["strict-transport-security"]
    cookies = answer.headers.get_list("set-cookie")
    assert [cookie.endswith("Secure") for cookie in cookies] == [True, True]


@pytest.mark.parametrize(
    ("name", "value"),
    [("PROXY_AUTH", "true"), ("PROXIES", "proxy.lan"), ("PUBLIC_URL", "agents.example.com")],
)
def test_a_bad_setting_is_named(own_server, name, value):
    done = own_server().manage("check", env={f"OMNIGENT_{name}": value})
    assert done.returncode == 1
    assert done.stderr.startswith(f"OMNIGENT_{name}")
