"""Settings, all from the environment; docs/reference/settings.md lists them."""

import sys
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from omnigent.environment import YES, Environment
from omnigent.server import data_folder

env = Environment()
PACKAGE_DIR = Path(__file__).resolve().parent

DATA_DIR = Path(env.str("OMNIGENT_DATA_DIR", "") or platformdirs.user_data_dir("omnigent-django"))
DATA_DIR = DATA_DIR.expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    _given_key = env.str("OMNIGENT_SECRET_KEY", "")
    _folder_keys = data_folder.secret_keys(DATA_DIR, create=not _given_key)
except OSError as error:
    raise SystemExit(f"Cannot use the data folder: {error}. Try another --data-dir.") from None
SECRET_KEY_IS_FROM_ENVIRONMENT = bool(_given_key)
_old_keys = [key.strip() for key in env.list("OMNIGENT_SECRET_KEY_FALLBACKS", default=[])]
SECRET_KEY = _given_key or _folder_keys[0]
SECRET_KEY_FALLBACKS = [key for key in _old_keys if key]
# These only decrypt. A key that OMNIGENT_SECRET_KEY has replaced must not sign logins.
DATA_FOLDER_KEYS = _folder_keys

PORT = env.int("OMNIGENT_PORT", 8000)
AUTH_REQUIRED = True  # `serve --no-auth` turns it off.
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("OMNIGENT_ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = env.list("OMNIGENT_TRUSTED_ORIGINS", default=[])
if PUBLIC_URL := env.str("OMNIGENT_PUBLIC_URL", "").rstrip("/").lower():
    _public = urlsplit(PUBLIC_URL)
    if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
        raise SystemExit("OMNIGENT_PUBLIC_URL must look like https://agents.example.com")
    ALLOWED_HOSTS.append(_public.hostname)
    CSRF_TRUSTED_ORIGINS.append(PUBLIC_URL)
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
SECURE_HSTS_SECONDS = 365 * 86400 if SESSION_COOKIE_SECURE else 0
try:
    PROXIES = [ip_network(each.strip()) for each in env.list("OMNIGENT_PROXIES", default=[])]
except ValueError as error:
    raise SystemExit(f"OMNIGENT_PROXIES: {error}") from None
PROXY_AUTH = env.bool("OMNIGENT_PROXY_AUTH", False)
if PROXY_AUTH and not PROXIES:
    raise SystemExit("OMNIGENT_PROXY_AUTH needs the proxy's address in OMNIGENT_PROXIES.")
LOGIN_URL, LOGIN_REDIRECT_URL, LOGOUT_REDIRECT_URL = "/login", "/", "/login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]

REDIS_URL = env.redis_url("REDIS_URL")
LEASE_SECONDS = env.float("OMNIGENT_LEASE_SECONDS", 10, minimum=0.5)
DRAIN_SECONDS = env.float("OMNIGENT_DRAIN_SECONDS", 25 if REDIS_URL else 2)
RUNNER_THREADS = env.int("OMNIGENT_RUNNER_THREADS", 256, minimum=1)
WEB_THREADS = env.int("OMNIGENT_WEB_THREADS", 32, minimum=1)
HEARTBEAT_SECONDS = env.float("OMNIGENT_HEARTBEAT_SECONDS", 15, minimum=0.01)
EVENT_DAYS = env.float("OMNIGENT_EVENT_DAYS", 7)
MAX_DEPTH = env.int("OMNIGENT_MAX_DEPTH", 8)
MAX_CLONE_MIB = env.int("OMNIGENT_MAX_CLONE_MIB", 1024, minimum=1)
MAX_SESSIONS = env.int("OMNIGENT_MAX_SESSIONS", 2000, minimum=1)
CEILINGS = {  # 0 means none.
    "max_sessions": env.int("OMNIGENT_CEILING_SESSIONS", 0),
    "max_depth": env.int("OMNIGENT_CEILING_DEPTH", 0),
    "max_iterations": env.int("OMNIGENT_CEILING_ITERATIONS", 0),
}
MIN_TIMER_SECONDS = env.float("OMNIGENT_MIN_TIMER_SECONDS", 0)
# For each sandboxed command. 0 means no limit.
SANDBOX_MEMORY_MB = env.int("OMNIGENT_SANDBOX_MEMORY_MB", 4096)
SANDBOX_PROCESSES = env.int("OMNIGENT_SANDBOX_PROCESSES", 512)
SANDBOX_FILE_MB = env.int("OMNIGENT_SANDBOX_FILE_MB", 2048)
SANDBOX_TMP_MB = env.int("OMNIGENT_SANDBOX_TMP_MB", 1024)
USER_REQUESTS = env.int("OMNIGENT_USER_REQUESTS", 60_000)  # Per minute; 0 means no limit.
USER_STREAMS = env.int("OMNIGENT_USER_STREAMS", 4000)
STALL_SECONDS = env.float("OMNIGENT_STALL_SECONDS", 60, minimum=1)
WORKSPACES_DIR = Path(env.str("OMNIGENT_WORKSPACES_DIR", "") or DATA_DIR / "workspaces").resolve()
IDLE_SECONDS = env.float("OMNIGENT_IDLE_SECONDS", 10)
APPROVAL_WAIT_SECONDS = env.float("OMNIGENT_APPROVAL_WAIT_SECONDS", 5)
RECORD_REQUESTS = env.bool("OMNIGENT_RECORD_REQUESTS", True)
MIN_SCHEDULE_SECONDS = env.float("OMNIGENT_MIN_SCHEDULE_SECONDS", 60, minimum=1)
POLICY_MODEL = env.str("OMNIGENT_POLICY_MODEL", "").strip()
# A dotted path, because `sessions_app` does not import `runners`.
POLICY_JUDGE = "runners.policy_gates.judge.ask"
PROVIDER_TEST = "runners.harnesses.provider_test.ask"
DEPENDENCIES = env.dict("OMNIGENT_DEPENDENCIES", default={})

# The OpenTelemetry SDK reads these too. A platform may set them for all of its programs, so
# values that are meant for another exporter turn traces off and do not stop the server.
_collector = env.str("OTEL_EXPORTER_OTLP_ENDPOINT", "")
_collector = env.str("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "") or _collector
_protocol = env.str("OTEL_EXPORTER_OTLP_PROTOCOL", "")
_protocol = env.str("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "") or _protocol
TRACES = (
    bool(_collector.strip())
    and "otlp" in (env.str("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp")
    and env.str("OTEL_SDK_DISABLED", "").strip().lower() != "true"
)
if TRACES and (
    "grpc" in _protocol.lower() or not _collector.lower().startswith(("http:", "https:"))
):
    TRACES = False
    print(
        "Traces are off, because they are sent only over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL to "
        "http/protobuf, and OTEL_EXPORTER_OTLP_ENDPOINT to a URL like http://collector:4318.",
        file=sys.stderr,
    )
_capture = env.str("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
TRACE_CONTENT = _capture.strip().lower() in (*YES, "span_only", "span_and_event")

if _url := env.str("DATABASE_URL", "").strip():
    if not _url.startswith(("postgres://", "postgresql://", "sqlite://")):
        raise SystemExit("DATABASE_URL must look like postgresql://user:password@host/name")
    _database = env.db_url_config(_url)
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "omnigent.sqlite3"}
if _database["ENGINE"].endswith("sqlite3"):
    _database["ENGINE"] = "omnigent.core.sqlite3"
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
            f"PRAGMA journal_size_limit={16 * 2**20}"  # Else the WAL keeps its largest size.
        ),
        "cached_statements": 300,
    }
else:
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise SystemExit("DATABASE_URL needs the extra `postgres`: pip install '.[postgres]'")
    _database["ENGINE"] = "omnigent.core.postgresql"
    _given = _database.get("OPTIONS", {})
    # PostgreSQL takes a tree's lock back from a process that froze while it held it.
    _idle_limit = f"-c idle_in_transaction_session_timeout={LEASE_SECONDS * 1000:.0f}"
    _no_jit = "-c jit=off"  # Compiling a search takes far longer than running it.
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        "tcp_user_timeout": 15_000,
        **_given,
        "options": f"{_idle_limit} {_no_jit} {_given.get('options', '')}".strip(),
        "pool": {
            "min_size": 2,
            "max_size": env.int("OMNIGENT_DATABASE_POOL", 10, minimum=2),
            "timeout": 15,
            # Retry every second. The default backoff would outlast the outage.
            "reconnect_timeout": 1,
            "reconnect_failed": lambda pool: pool.check(),
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

S3_BUCKET = env.str("OMNIGENT_S3_BUCKET", "")
if S3_BUCKET and not find_spec("boto3"):
    raise SystemExit("OMNIGENT_S3_BUCKET needs the extra `s3`: pip install '.[s3]'")
if S3_BUCKET:
    from botocore.config import Config

    _checksums = ("when_required", "when_supported")
    _files = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {
            "bucket_name": S3_BUCKET,
            "endpoint_url": env.str("OMNIGENT_S3_ENDPOINT", "") or None,
            # By default a store that is down would hold a request for five minutes.
            "client_config": Config(
                signature_version="s3v4",
                connect_timeout=3,
                read_timeout=15,
                retries={"mode": "standard", "total_max_attempts": 3},
                # Some stores refuse the checksums that boto3 adds by default.
                request_checksum_calculation=env.choice(
                    "AWS_REQUEST_CHECKSUM_CALCULATION", _checksums, "when_required"
                ),
                response_checksum_validation=env.choice(
                    "AWS_RESPONSE_CHECKSUM_VALIDATION", _checksums, "when_required"
                ),
            ),
            "max_memory_size": 1 << 20,
        },
    }
else:
    _files = {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": DATA_DIR / "files"},
    }
STORAGES = {
    "default": _files,
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

INSTALLED_APPS = [
    "omnigent",
    "sessions_app",
    "files",
    "django_htmx",
    "drf_spectacular_sidecar",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "sessions_app.accounts.proxies.forwarded",
    "django.middleware.security.SecurityMiddleware",
    "sessions_app.accounts.request_guard.guard",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "sessions_app.web.base.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "sessions_app.accounts.identity.identify",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
if TRACES:
    MIDDLEWARE.append("sessions_app.observability.traces.callers.remember_header")
ROOT_URLCONF = "omnigent.urls"
TEMPLATES = [
    {
        "BACKEND": "sessions_app.web.local_time.Templates",
        "NAME": "django",
        # A wheel holds the templates inside the package; a checkout, beside it.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["sessions_app.web.template_tags"],
        },
    }
]
CSRF_FAILURE_VIEW = "sessions_app.web.errors.csrf_failure"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "sessions_app.api.authentication.HeaderAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": [
        "sessions_app.api.parsing.CleanJsonParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["sessions_app.api.rendering.FastJsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "sessions_app.api.rendering.JsonOnlyNegotiation",
    "EXCEPTION_HANDLER": "sessions_app.api.errors.handle",
    "DEFAULT_SCHEMA_CLASS": "sessions_app.api.openapi.document.Inspector",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "omnigent-django",
    "DESCRIPTION": "A self-hosted server for teams of AI agents.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "COMPONENT_SPLIT_PATCH": False,
    "POSTPROCESSING_HOOKS": [],
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
}

_level = env.choice("OMNIGENT_LOG_LEVEL", ("debug", "info", "warning", "error"), "warning")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"class": "omnigent.core.logs.Text"},
        "json": {"class": "omnigent.core.logs.Json"},
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": "json" if env.bool("OMNIGENT_LOG_JSON", False) else "text",
        }
    },
    "root": {"handlers": ["stderr"], "level": _level.upper()},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        **{
            f"django.security.{refusal}": {"level": "CRITICAL"}  # The client gets an error.
            for refusal in ("RequestDataTooBig", "TooManyFieldsSent", "TooManyFilesSent")
        },
        "celery": {"level": "WARNING"},
        # Below that level these log addresses, headers and bodies, which hold keys.
        **{client: {"level": "WARNING"} for client in ("httpx2", "httpcore2", "mcp", "botocore")},
        # Their warnings report every retry, and quote a malformed header, which may hold a key.
        **{f"opentelemetry.{part}": {"level": "ERROR"} for part in ("exporter", "util.re")},
        "psycopg.pool": {"level": "ERROR"},
    },
}
