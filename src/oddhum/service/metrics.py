"""The Prometheus metrics of a site: those of `watch`, and each machine's state."""

from prometheus_client import Gauge, generate_latest

from oddhum.monitor.sinks.prometheus import create_registry
from oddhum.service.site import Site
from oddhum.service.status import MachineState


def format_metrics(site: Site) -> bytes:
    """Return the metrics in the text exposition format."""
    statuses = site.get_statuses()
    registry = create_registry([machine.event_bus for machine in statuses])
    gauge = Gauge("oddhum_state", "1 for the machine's state", ["name", "state"], registry=registry)
    for machine, status in statuses.items():
        for state in MachineState:
            gauge.labels(machine.name, state).set(state is status.state)
    return generate_latest(registry)
