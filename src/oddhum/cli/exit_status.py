"""The mapping of a command's outcome to its exit status. Status 1 always means an anomaly."""

import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, override

import typer
from typer.core import TyperGroup

from oddhum.cli.console import discard_output, print_message
from oddhum.support.errors import OddhumError

EXIT_ERROR, EXIT_BROKEN_PIPE = 2, 141


class CommandGroup(TyperGroup):
    """Exits with the status that a command returns, and converts its exceptions."""

    @override
    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        with _convert_exceptions():  # --help and --version print during parsing
            return super().make_context(*args, **kwargs)

    @override
    def invoke(self, ctx: Any) -> NoReturn:
        with _convert_exceptions():
            status = super().invoke(ctx)
        raise typer.Exit(status or 0)


@contextmanager
def _convert_exceptions() -> Iterator[None]:
    """Typer would exit with status 1 on a broken pipe, and Python on any other exception."""
    try:
        try:
            yield
        finally:
            _flush_standard_output()
    except typer.Exit:
        raise
    except BrokenPipeError:
        raise typer.Exit(EXIT_BROKEN_PIPE) from None
    except Exception as error:
        print_message(_format_error(error))
        raise typer.Exit(EXIT_ERROR) from None


def _flush_standard_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        discard_output(sys.stdout)
        raise


def _format_error(error: Exception) -> str:
    if isinstance(error, OddhumError | OSError | MemoryError):
        return f"oddhum: {str(error) or 'out of memory'}"
    if isinstance(error, typer.TyperException) and hasattr(error, "show"):  # a usage error
        error.show(usage := io.StringIO())
        return usage.getvalue().rstrip("\n")
    return f"{traceback.format_exc()}oddhum: this is a bug in oddhum; please report it."
