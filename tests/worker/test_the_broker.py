"""Celery talks to the broker that our settings name, and checks who answers."""

import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, Process, free_port, need

CONNECT = (
    "from omnigent.celery import app\n"
    "for broker in (app.connection_for_read(), app.connection_for_write()):\n"
    "    broker.ensure_connection(max_retries=0)\n"
    "    print(broker.transport.driver_name, type(app.backend).__name__)"
)


def connect(**env):
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "omnigent.settings"} | env
    command = [sys.executable, "-c", CONNECT]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def tls_redis(tmp_path):
    """Its URL, and the certificate that it signed itself."""
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    sign = "req -x509 -nodes -newkey ed25519 -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([need("openssl"), *sign.split(), *files], check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-key-file", key, "--tls-cert-file", certificate, "--save", ""]
    redis = Process([need("redis-server"), *options, *files], tmp_path / "log")
    redis.wait_for("Ready to accept")
    yield f"rediss://127.0.0.1:{port}/0", certificate
    redis.stop()


def test_a_certificate_is_checked(tls_redis):
    url, certificate = tls_redis

    assert "CERTIFICATE_VERIFY_FAILED" in connect(REDIS_URL=url).stderr
    assert connect(REDIS_URL=f"{url}?ssl_ca_certs={certificate}").stdout.count("redis") == 2


def test_another_applications_celery_variables_are_ignored(tls_redis):
    theirs = dict.fromkeys(("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"), tls_redis[0])

    assert connect(**theirs).stdout == "memory DisabledBackend\n" * 2
