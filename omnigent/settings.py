"""Settings, all from the environment; docs/configuration.md lists them."""

from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from omnigent import datadir
from omnigent.environment import Environment

env = Environment()
PACKAGE_DIR = Path(__file__).resolve().parent

DATA_DIR = Path(env.str("OMNIGENT_DATA_DIR", "") or platformdirs.user_data_dir("omnigent-django"))
DATA_DIR = DATA_DIR.expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = env.str("OMNIGENT_SECRET_KEY", "") or datadir.secret_key(DATA_DIR)
except OSError as error:
    raise SystemExit(f"Cannot use the data folder: {error}. Try another --data-dir.") from None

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

REDIS_URL = env.str("REDIS_URL", "").strip()
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://")):
    raise SystemExit("REDIS_URL must look like redis://host:6379/0, or start with rediss://")
LEASE_SECONDS = env.float("OMNIGENT_LEASE_SECONDS", 10, least=0.5)
DRAIN_SECONDS = env.float("OMNIGENT_DRAIN_SECONDS", 25 if REDIS_URL else 2)
RUNNER_THREADS = env.int("OMNIGENT_RUNNER_THREADS", 256, least=1)
WEB_THREADS = env.int("OMNIGENT_WEB_THREADS", 32, least=1)
HEARTBEAT_SECONDS = env.float("OMNIGENT_HEARTBEAT_SECONDS", 15, least=0.01)
EVENT_DAYS = env.float("OMNIGENT_EVENT_DAYS", 7)
MAX_DEPTH = env.int("OMNIGENT_MAX_DEPTH", 8)
MAX_SESSIONS = env.int("OMNIGENT_MAX_SESSIONS", 2000, least=1)
USER_REQUESTS = env.int("OMNIGENT_USER_REQUESTS", 60_000)  # A minute. 0 is no limit.
USER_STREAMS = env.int("OMNIGENT_USER_STREAMS", 4000)
STALL_SECONDS = env.float("OMNIGENT_STALL_SECONDS", 60, least=1)
WORKSPACES_DIR = Path(env.str("OMNIGENT_WORKSPACES_DIR", "") or DATA_DIR / "workspaces").resolve()
IDLE_SECONDS = env.float("OMNIGENT_IDLE_SECONDS", 10)
APPROVAL_WAIT_SECONDS = env.float("OMNIGENT_APPROVAL_WAIT_SECONDS", 5)
POLICY_MODEL = env.str("OMNIGENT_POLICY_MODEL", "").strip()
POLICY_JUDGE = "runners.judge.ask"  # By name, since `sessions_app` does not import `runners`.
DEPENDENCIES = env.dict("OMNIGENT_DEPENDENCIES", default={})

if _url := env.str("DATABASE_URL", "").strip():
    if not _url.startswith(("postgres://", "postgresql://", "sqlite://")):
        raise SystemExit("DATABASE_URL must look like postgresql://user:password@host/name")
    _database = env.db_url_config(_url)
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "omnigent.sqlite3"}
if _database["ENGINE"].endswith("sqlite3"):
    _database["CONN_MAX_AGE"] = IDLE_SECONDS
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise SystemExit("DATABASE_URL needs the extra `postgres`: pip install '.[postgres]'")
    _database["ENGINE"] = "omnigent.core.postgresql"
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        "tcp_user_timeout": 15_000,
        # PostgreSQL takes a tree's lock back from a process that froze while it held it.
        "options": f"-c idle_in_transaction_session_timeout={LEASE_SECONDS * 1000:.0f}",
        **_database.get("OPTIONS", {}),
        "pool": {
            "min_size": 2,
            "max_size": env.int("OMNIGENT_DATABASE_POOL", 10, least=2),
            "timeout": 15,
            # Try every second, in place of a back-off that would outlast the outage.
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
    "sessions_app.proxies.forwarded",
    "django.middleware.security.SecurityMiddleware",
    "sessions_app.guard.guard",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "sessions_app.web.base.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "sessions_app.identity.identify",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "omnigent.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel holds the templates inside the package; a checkout, beside it.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["sessions_app.templatetags.ui"],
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
    "DEFAULT_RENDERER_CLASSES": ["sessions_app.api.rendering.QuickJson"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "sessions_app.api.rendering.AlwaysJson",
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
            f"django.security.{refusal}": {"level": "CRITICAL"}  # The client is told.
            for refusal in ("RequestDataTooBig", "TooManyFieldsSent", "TooManyFilesSent")
        },
        "celery": {"level": "WARNING"},
        # Below that level these log addresses, headers and bodies, which hold keys.
        **{
            client: {"level": "WARNING"}
            for client in ("httpx2", "httpcore2", "openai", "anthropic", "mcp", "botocore")
        },
        "psycopg.pool": {"level": "ERROR"},
    },
}
