"""The entry point of `oddhum` and `python -m oddhum`."""

import sys

lazy from oddhum.cli.main import main as run_application

_EXIT_INTERRUPTED = 130


def main() -> None:
    """Run the command line. Typer handles Ctrl-C only after it has been imported."""
    try:
        run_application()
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)


if __name__ == "__main__":
    main()
