"""Messages and progress bars on standard error, and tables on standard output."""

import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO, cast, override

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

from oddhum.support.errors import name_file_in_errors
from oddhum.support.text import escape_control_characters


class MessageHandler(logging.Handler):
    """Prints log records with `print_message`."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record))


class _StandardOutput(io.TextIOWrapper):
    """Names itself in I/O errors."""

    @override
    def write(self, text: str) -> int:
        with name_file_in_errors("standard output"):
            return super().write(text)

    @override
    def flush(self) -> None:
        with name_file_in_errors("standard output"):
            super().flush()


def prepare_standard_streams() -> None:
    """Reopen closed standard streams on the null device, so that no file gets their descriptors."""
    # A closed standard output is reopened read-only: results that are lost must be an error.
    for name, flags, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, flags)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace"))
    original = cast(io.TextIOWrapper, sys.stdout)
    sys.stdout = sys.__stdout__ = _StandardOutput(  # type: ignore[misc]
        encoding=original.encoding,
        errors="backslashreplace",  # a file name may be impossible to encode
        line_buffering=original.line_buffering,
        write_through=original.write_through,
        buffer=original.detach(),
    )


def discard_output(stream: TextIO) -> None:
    """Redirect a failed `stream` to the null device, or Python's final flush would fail too."""
    with open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), stream.fileno())


def print_message(message: str) -> None:
    """Print to standard error. If that fails, the command continues without messages."""
    try:
        print("\n".join(map(escape_control_characters, message.split("\n"))), file=sys.stderr)
    except OSError:
        discard_output(sys.stderr)


def track_progress[T](steps: Iterable[T], task: str, total: int | None, /) -> Iterator[T]:
    """A `ProgressCallback` that draws a transient bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from steps
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        description = escape(escape_control_characters(task))
        yield from bar.track(steps, total=total, description=description)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns without wrapping or truncation, so that `grep` finds whole rows."""
    lines = [list(header), *([escape_control_characters(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())
