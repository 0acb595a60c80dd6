"""Settings for tests that run inside pytest's own process."""

import atexit
import os
import shutil
import tempfile

os.environ["OMNIGENT_DATA_DIR"] = tempfile.mkdtemp(prefix="omnigent-test-")
atexit.register(shutil.rmtree, os.environ["OMNIGENT_DATA_DIR"], ignore_errors=True)
for name in ("REDIS_URL", "DATABASE_URL", "OMNIGENT_S3_BUCKET"):
    os.environ.pop(name, None)

from omnigent.settings import *  # noqa: E402, F403

# pytest-django knows only Django's own SQLite backend, and would give each worker a broken path.
DATABASES["default"]["TEST"] = {"NAME": ":memory:"}  # noqa: F405
