"""`oddhum.watch`, and the network outputs that it shares with the command."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from oddhum.monitor.bus import EventBus
from oddhum.monitor.config import PathArgument, create_config
from oddhum.monitor.defaults import DEFAULT_DISK_CAP_MB
from oddhum.monitor.session import Session, create_session
from oddhum.support.parallel import limit_blas_threads
lazy from oddhum.monitor.sinks.mqtt import Broker, connect_to_broker
lazy from oddhum.monitor.sinks.prometheus import serve_metrics

_FINISHED = sentinel("_FINISHED")


def watch(
    model: PathArgument,
    *,
    microphone: bool | int | str = False,
    folder: PathArgument | None = None,
    url: str | None = None,
    stdin: bool = False,
    sample_rate: int | None = None,
    learn: str | float | None = None,
    window: float | None = None,
    channel: int | str = 0,
    max_stop: str | float | None = None,
    record: PathArgument | None = None,
    state: PathArgument | None = None,
    disk_cap: float = DEFAULT_DISK_CAP_MB,
    name: str | None = None,
    mqtt: str | None = None,
    prometheus: int | str | None = None,
    stop_event: threading.Event | None = None,
) -> Generator[dict[str, Any]]:
    """Monitor a machine while the result is iterated. The options are those of `oddhum watch`.

    Args:
        model: The path of the model file.
        microphone: True for the default input, or a device's index or part of its name.
        learn, max_stop: Seconds, or a duration such as "20m".
        stop_event: Set it from any thread to end the iteration with a `stop` event.

    Returns:
        A generator of the events that the command prints as JSON. Closing it stops the monitor.

    Raises:
        InputError: An option, the model or the source cannot be used.
    """
    config = create_config(
        model,
        microphone=microphone,
        folder=folder,
        url=url,
        stdin=stdin,
        sample_rate=sample_rate,
        learn=learn,
        window=window,
        channel=channel,
        max_stop=max_stop,
        record=record,
        state=state,
        disk_cap=disk_cap,
    )
    event_bus = EventBus(name or config.model_path.stem)
    session = create_session(config, event_bus, stop_event or threading.Event())
    return _iterate_events(session, mqtt, None if prometheus is None else str(prometheus))


@contextmanager
def open_network_sinks(
    event_bus: EventBus, broker_url: str | None, metrics_address: str | None
) -> Iterator[None]:
    """Publish to MQTT and serve Prometheus metrics within the block, each if it is given."""
    with ExitStack() as stack:
        if metrics_address:
            stack.enter_context(serve_metrics(metrics_address, event_bus))
        if broker_url:
            stack.enter_context(connect_to_broker(Broker.parse(broker_url), event_bus))
        yield


def _iterate_events(
    session: Session, broker_url: str | None, metrics_address: str | None
) -> Generator[dict[str, Any]]:
    events: deque[dict[str, Any]] = deque()
    session.event_bus.sinks.append(
        lambda event, state: events.append(event.to_json(state.name, state.provisional))
    )
    with (
        open_network_sinks(session.event_bus, broker_url, metrics_address),
        closing(session.iterate_steps()) as steps,
    ):
        is_finished = False
        while not is_finished:
            with limit_blas_threads():  # per step, so that the caller's own code is not limited
                is_finished = next(steps, _FINISHED) is _FINISHED
            while events:
                yield events.popleft()
