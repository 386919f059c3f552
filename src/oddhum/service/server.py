"""`serve`: a site's workers behind an HTTP server."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import uvicorn

from oddhum.service.config import load_config
from oddhum.service.site import Site, open_site
from oddhum.service.web.app import create_app
from oddhum.service.web.security import AccessControl
from oddhum.support.errors import InputError
lazy from oddhum.service.demo.site import open_demo_site

_POLL_SECONDS, _SHUTDOWN_SECONDS = 0.1, 5
_logger = logging.getLogger(__name__)


def serve(
    site: str | os.PathLike[str] | None = None,
    *,
    demo: bool = False,
    host: str = "127.0.0.1",
    port: int = 8750,
    stop_event: threading.Event | None = None,
    on_ready: Callable[[str], None] = _logger.info,
) -> None:
    """Monitor the machines of a site file, and serve their pages, until interrupted.

    Args:
        site: The TOML file that lists the machines.
        demo: Serve a simulated site instead.
        host: The address to listen on. Any but loopback needs `ODDHUM_PASSWORD`.
        port: The port to listen on, or 0 for a free one.
        stop_event: Ends the call when set. It is polled, so a signal handler may set it.
        on_ready: Called with the server's URL once it accepts requests.

    Raises:
        OddhumError: The arguments or the site file are invalid, or the port or the state
            directory is in use.
    """
    if (site is None) != demo:
        raise InputError("expected either a site file or --demo")
    access = AccessControl.read_environment(host)
    config = None if site is None else load_config(Path(site).expanduser())
    with ExitStack() as stack:
        listener = stack.enter_context(_create_listener(host, port))
        url = _get_url(host, listener.getsockname()[1])
        opened = stack.enter_context(open_site(config, url) if config else open_demo_site(url))
        stack.enter_context(opened.run_workers())
        stack.enter_context(run_http_server(opened, access, listener))
        on_ready(url)
        stop_event = stop_event or threading.Event()
        while not stop_event.is_set():
            time.sleep(_POLL_SECONDS)


@contextmanager
def run_http_server(site: Site, access: AccessControl, listener: socket.socket) -> Iterator[None]:
    """Serve on a thread, which leaves signal handling to the caller."""
    config = uvicorn.Config(
        create_app(site, access),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host} port {port} ({error}); choose another"
        ) from error
    # asyncio sets this only on listeners that it creates. Without it, a response takes 40 ms more.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _get_url(host: str, port: int) -> str:
    if host in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
