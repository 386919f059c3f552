"""Errors that the user can correct. Each message names the cause and, if known, the remedy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from oddhum.support.types import StrPath


class OddhumError(Exception):
    """An operation failed. The command line prints the message and exits with status 2."""


class InputError(OddhumError, ValueError):
    """A file, an array or a parameter is invalid."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block to an error that names the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OddhumError(
            f"{error.name} is not installed. In oddhum's checkout, run: pip install '.[{extra}]'"
        ) from error


@contextmanager
def name_file_in_errors(path: StrPath) -> Iterator[None]:
    """Attach `path` to an OSError that names no file, such as ENOSPC from `write`."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = os.fspath(path)
        raise
