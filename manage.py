#!/usr/bin/env python3
"""The command line, from a checkout."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    # `python manage.py ...` works straight after `make install`, with no activation.
    venv = Path(__file__).resolve().parent / ".venv"
    if sys.prefix == sys.base_prefix and venv.exists():
        os.execv(venv / "bin/python", [venv / "bin/python", *sys.argv])

    if find_spec("django") is None:
        sys.exit(f"The dependencies are not installed. Run `make install` in {venv.parent}.")

    from omnigent.cli import main

    main()
