"""The `omnigent` command: Django's command line, after the flags that shape the settings."""

import argparse
import os
import sys


def main() -> None:
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--data-dir")
    known, arguments = early.parse_known_args()
    if known.data_dir:
        os.environ["OMNIGENT_DATA_DIR"] = known.data_dir
    os.environ["DJANGO_SETTINGS_MODULE"] = "omnigent.settings"

    from django.core.management import execute_from_command_line

    execute_from_command_line([sys.argv[0], *arguments])
