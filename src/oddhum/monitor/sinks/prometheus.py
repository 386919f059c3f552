"""Monitor states as Prometheus metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from oddhum.monitor.bus import EventBus, MonitorState
from oddhum.monitor.events import Component, ServingEvent
from oddhum.scoring.results import VERDICTS_BY_SEVERITY
from oddhum.support.errors import InputError
from oddhum.support.text import escape_control_characters

_LOOPBACK = "127.0.0.1"

type _Samples = float | Mapping[str, float | None] | None

# Each metric's help text, its label besides `name`, and its samples. None is omitted.
_METRICS: Mapping[str, tuple[str, str | None, Callable[[MonitorState], _Samples]]] = frozendict(
    alarm=(
        "1 for the kind of alarm that is raised",
        "kind",
        lambda state: {
            kind: kind is state.alarm for kind in VERDICTS_BY_SEVERITY if kind.is_flagged
        },
    ),
    alarms_total=("Alarms raised", None, lambda state: state.alarms),
    score=("The last window's score", None, lambda state: state.score),
    change_db=("The size of the last window's change", None, lambda state: state.change_db),
    fault=(
        "1 for the labeled fault that the last window resembles",
        "fault",
        lambda state: {state.fault: 1} if state.fault else None,
    ),
    trends_total=("Trend notices given", None, lambda state: state.trends),
    running_seconds_total=("Signal of the running machine", None, lambda s: s.running_seconds),
    stopped_seconds_total=("Signal of the stopped machine", None, lambda s: s.stopped_seconds),
    threshold=(
        "The score above which a verdict is possible",
        "verdict",
        lambda state: {
            "unfamiliar": state.unfamiliar_threshold,
            "anomaly": state.anomaly_threshold,
        },
    ),
    windows_total=(
        "Windows scored",
        "verdict",
        lambda state: {str(k): n for k, n in state.windows.items()},
    ),
    last_window_timestamp_seconds=(
        "The time of the last window",
        None,
        lambda state: datetime.fromisoformat(state.time).timestamp() if state.time else None,
    ),
    dropped_seconds_total=("Signal that was lost", None, lambda state: state.dropped_seconds),
    problem=(
        "1 for a part that is failing",
        "part",
        lambda state: {part: part in state.problems for part in Component},
    ),
    learning=("1 while the model is being fitted", None, lambda state: state.phase == "learning"),
    provisional=("1 if the model has seen no drift", None, lambda state: state.provisional),
)


class _StateCollector(Collector):
    def __init__(self, event_buses: Sequence[EventBus]) -> None:
        self._event_buses = event_buses

    def collect(self) -> Iterator[Metric]:
        states = [event_bus.state for event_bus in self._event_buses]
        for metric_name, (documentation, label, get_samples) in _METRICS.items():
            family = CounterMetricFamily if metric_name.endswith("_total") else GaugeMetricFamily
            label_names = ["name", label] if label else ["name"]
            metric = family(f"oddhum_{metric_name}", documentation, labels=label_names)
            for state in states:
                samples = get_samples(state)
                for key, value in samples.items() if isinstance(samples, dict) else [("", samples)]:
                    if value is not None:
                        labels = [
                            escape_control_characters(text) for text in (state.name, str(key))
                        ]
                        metric.add_metric(labels[: len(label_names)], float(value))  # type: ignore[arg-type]
            yield metric


def create_registry(event_buses: Sequence[EventBus]) -> CollectorRegistry:
    """Return a registry with the current state of every machine."""
    registry = CollectorRegistry()
    registry.register(_StateCollector(event_buses))
    return registry


@contextmanager
def serve_metrics(address: str, event_bus: EventBus) -> Iterator[None]:
    """Serve one machine's metrics at `address`, which is [HOST:]PORT and by default loopback.

    Raises:
        InputError: The address is malformed or in use.
    """
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) >= 2**16:
        raise InputError(f"metrics are served at [HOST:]PORT, such as 9464, not {address!r}")
    try:
        bind_host = host.strip("[]") or _LOOPBACK
        server, _ = start_http_server(int(port), bind_host, create_registry([event_bus]))
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot serve metrics at {address} ({error}); choose another") from error
    url = f"http://{host or server.server_address[0]!s}:{server.server_port}/metrics"
    event_bus.publish(ServingEvent(url=url, message=f"metrics are at {url}"))
    with server:
        try:
            yield
        finally:
            server.shutdown()
