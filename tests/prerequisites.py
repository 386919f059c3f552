"""What some tests need from outside: skipped on a user's machine, an error in CI."""

import os
import shutil
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def skip_or_fail(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def get_dataset_path(relative=""):
    """A path among the real recordings."""
    if not DATA_DIRECTORY.is_dir():
        skip_or_fail("the real recordings in ../shared/data")
    return DATA_DIRECTORY / relative


def find_executable(name):
    """The path of a system program."""
    return shutil.which(name) or skip_or_fail(f"the program {name}")
