"""Opening an input file without blocking on a FIFO or a device."""

import os
import stat
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from oddhum.support.errors import InputError


def open_regular_file(path: Path) -> BufferedReader:
    """Open a file for binary reading.

    Raises:
        InputError: `path` is a FIFO, a socket or a device.
        OSError: It cannot be opened. For a directory, this is the reason why it cannot be listed.
    """
    mode = path.stat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise InputError("not a regular file; to read a pipe, use `oddhum watch --stdin`")
    # O_NONBLOCK covers a FIFO that replaces the file after the check.
    extra_flags = getattr(os, "O_NONBLOCK", 0)
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | extra_flags))


def read_file_head(path: Path, byte_count: int) -> bytes:
    """The first bytes of a regular file, or none if it cannot be read."""
    with suppress(OSError, InputError), open_regular_file(path) as file:
        return file.raw.read(byte_count) or b""
    return b""
