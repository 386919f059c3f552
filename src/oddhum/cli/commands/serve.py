import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.console import print_message
lazy from oddhum.service import server

SiteFile = Annotated[
    Path | None, Argument(metavar="[SITE.toml]", help="The file that lists the machines.")
]
Demo = Annotated[bool, Option("--demo", help="Serve a simulated site instead.")]
Host = Annotated[
    str, Option(help="The address to listen on. Any but loopback needs ODDHUM_PASSWORD.")
]
Port = Annotated[int, Option(min=0, max=65_535, help="The port, or 0 for a free one.")]


def serve(
    site: SiteFile = None, demo: Demo = False, host: Host = "127.0.0.1", port: Port = 8750
) -> None:
    """Monitor a site's machines, with their history and alarms in a browser.

    Example: oddhum serve --demo
    """
    subject, stop_event = "a simulated site" if demo else str(site), threading.Event()
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: stop_event.set())
    server.serve(
        site,
        demo=demo,
        host=host,
        port=port,
        stop_event=stop_event,
        on_ready=lambda url: print_message(f"Serving {subject} at {url} (Ctrl-C stops it)"),
    )
