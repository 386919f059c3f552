"""Recognition of ramps from their context, where a single window is ambiguous."""

from dataclasses import replace

from oddhum.scoring.results import ScoredWindow, Verdict


class RampFilter:
    """Relabels as `stopped` a short series of too quiet windows that is adjacent to a stop.

    Interference and most faults only add energy. A window with less energy than the running
    machine is a slow ramp, a noise during a stop, or a fault that makes the machine quieter.
    Only the fault lasts for `lasting_count` windows or occurs away from a stop.
    """

    def __init__(self, lasting_count: int) -> None:
        self._lasting_count = lasting_count
        self._pending: list[ScoredWindow] = []
        self._series_length = 0
        self._follows_stop = False

    @property
    def pending(self) -> tuple[ScoredWindow, ...]:
        """The windows that were taken and not yet returned."""
        return tuple(self._pending)

    def step(self, scored: ScoredWindow) -> list[ScoredWindow]:
        """Take the next window, and return those whose verdict is now final, in order."""
        is_stopped = scored.row.verdict is Verdict.STOPPED
        if scored.may_be_stopped:
            self._series_length += 1
            if self._series_length < self._lasting_count:
                self._pending.append(scored)
                return []
        else:
            self._series_length = 0
            if is_stopped or self._follows_stop:
                self._pending = list(map(_relabel_as_stopped, self._pending))
        released, self._pending, self._follows_stop = [*self._pending, scored], [], is_stopped
        return released


def _relabel_as_stopped(scored: ScoredWindow) -> ScoredWindow:
    row = replace(scored.row, score=None, p_value=None, verdict=Verdict.STOPPED)
    return replace(scored, row=row)
