"""The small score charts of the site page."""

import time
from dataclasses import dataclass
from functools import lru_cache

from oddhum.service.storage.history import MachineHistory
from oddhum.service.worker import MachineWorker

_CACHE_SECONDS = 10


@dataclass(frozen=True)
class Sparkline:
    """Coordinates are in a box of 100 by 100."""

    caption: str
    points: str
    threshold_y: float


def get_sparkline(machine: MachineWorker) -> Sparkline | None:
    """Return the machine's sparkline, or None if it has fewer than two points."""
    if not machine.model or not machine.recorder.state.window:
        return None
    # The id staggers the expiry, so that one request recomputes only a few sparklines.
    cache_epoch = int(time.monotonic() + machine.id) // _CACHE_SECONDS
    threshold = machine.model.calibration.threshold
    return _create_sparkline(machine.history, threshold, cache_epoch)


@lru_cache(maxsize=1024)
def _create_sparkline(history: MachineHistory, threshold: float, _epoch: int) -> Sparkline | None:
    caption, points = history.get_sparkline()
    if len(points) < 2:
        return None
    times, scores = zip(*points, strict=True)
    low, high = min(0, *scores), 1.1 * max(threshold, *scores)

    def scale_score(score: float) -> float:
        return round(100 * (high - score) / (high - low), 1)

    coordinates = (
        f"{100 * (x - times[0]) / (times[-1] - times[0]):.1f},{scale_score(score)}"
        for x, score in points
    )
    return Sparkline(caption, " ".join(coordinates), scale_score(threshold))
