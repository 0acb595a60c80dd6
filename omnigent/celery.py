"""The Celery app. A message only hints that a `Turn` row is due, so none needs to be kept."""

from celery import Celery
from django.conf import settings

_broker = settings.REDIS_URL or "memory://localhost"

# No Django fix-up: it would reconnect to the database around every task.
app = Celery("omnigent", fixups=[], include=["runners.worker.tasks"])
# `result_backend` and `broker_url` would be overridden by another application's CELERY_* variables.
app.backend_cls = "disabled"
app.conf.update(
    broker_read_url=_broker,
    broker_write_url=_broker,
    # Unless it is told to, kombu checks no certificate.
    broker_use_ssl=_broker.startswith("rediss:") and {"ssl_cert_reqs": "required"},
    broker_transport=None if settings.REDIS_URL else "omnigent.core.broker:Transport",
    broker_transport_options={
        "ack_emulation": False,
        "socket_connect_timeout": 1,
        "socket_timeout": 1,
        "max_retries": 0,  # For senders. A worker retries forever.
    },
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,  # Also when Redis is full, read-only or denies a command.
    task_default_queue="turns",
    task_ignore_result=True,
    task_publish_retry=False,
    # A runner's queue is its own, so it takes all of it: at a prefetch limit, the threads
    # pool notices a free thread only at the consumer's next timeout.
    worker_prefetch_multiplier=0,
    worker_enable_prefetch_count_reduction=False,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_hijack_root_logger=False,
)
app.set_default()  # Threads other than this one find the app this way.
