"""The alarm state of a stream of scored windows."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import fsum

import numpy as np

from oddhum.scoring.alarm_rule import AlarmRule
from oddhum.scoring.operating_state import STOP_ADVICE
from oddhum.scoring.ramp_filter import RampFilter
from oddhum.scoring.results import Row, ScoredWindow, Verdict
from oddhum.scoring.sequence import RecordingSequence, is_same_change

SEVERITIES = frozendict(
    {
        Verdict.UNFAMILIAR: "warning",
        Verdict.ANOMALY: "critical",
        Verdict.SILENT: "critical",
        Verdict.UNUSABLE: "critical",
        Verdict.STOPPED: "critical",
    }
)

_GROSS_CHANGE_DB, _MIN_WEIGHT = 10.0, 0.7
_POSSIBLE_STOP_DB = -5.0
_HOLD_GAP_FACTOR = 5


@dataclass
class _Condition:
    """A raised condition. A restored one has no `evidence`."""

    kind: Verdict
    evidence: Sequence[ScoredWindow] = field(default_factory=tuple)


class Alarm:
    """Follows the windows of one machine, across files. `kind` is `healthy` without an alarm.

    Four conditions are raised and cleared independently, and the first that holds is the alarm:
    no usable signal, a fault, a stop longer than `max_stop_seconds`, and an unfamiliar sound.

    Args:
        max_stop_seconds: The longest acceptable stop, or None for no limit.
        initial_kind: An alarm that is already raised. It clears by the usual rule.

    Attributes:
        running_seconds, stopped_seconds: The total duration of the windows in each state.
            Windows without a usable signal count as neither.
    """

    def __init__(
        self,
        rule: AlarmRule,
        max_stop_seconds: float | None = None,
        initial_kind: Verdict = Verdict.HEALTHY,
    ) -> None:
        self.rule, self._max_stop_seconds = rule, max_stop_seconds
        self.running_seconds = self.stopped_seconds = 0.0
        self._knocks, self._ramps = RecordingSequence(), RampFilter(rule.needed)
        self._inputs: deque[ScoredWindow] = deque(maxlen=rule.long_span)
        self._recent: deque[ScoredWindow] = deque(maxlen=rule.span)
        self._running: deque[ScoredWindow] = deque(maxlen=rule.long_span)
        self._first_stopped: ScoredWindow | None = None
        self._stop_seconds = 0.0
        self._gap = self._max_gap = 0

        def restore_condition(*kinds: Verdict) -> _Condition | None:
            return _Condition(initial_kind) if initial_kind in kinds else None

        self._signal_loss = restore_condition(Verdict.SILENT, Verdict.UNUSABLE)
        self._fault = restore_condition(Verdict.ANOMALY)
        self._long_stop = restore_condition(Verdict.STOPPED) if max_stop_seconds else None
        self._warning = restore_condition(Verdict.UNFAMILIAR)
        self.kind = initial_kind

    @property
    def severity(self) -> str | None:
        return SEVERITIES.get(self.kind)

    @property
    def evidence(self) -> tuple[Row, ...]:
        """The rows that support the current alarm, oldest first."""
        return tuple(scored.row for scored in self._condition.evidence)

    @property
    def cause(self) -> Row | None:
        """The latest row of the alarm's kind. Its reason describes the alarm."""
        condition = self._condition
        matching = [scored for scored in condition.evidence if scored.row.verdict is self.kind]
        if not matching:
            return condition.evidence[-1].row if condition.evidence else None
        row, residual_db = matching[-1].row, matching[-1].residual_db
        may_be_stop = residual_db is not None and np.median(residual_db) <= _POSSIBLE_STOP_DB
        if may_be_stop and not self.stopped_seconds:
            return replace(row, reason=f"{row.reason}; {STOP_ADVICE}".replace("?;", "?"))
        return row

    @property
    def flagged(self) -> int:
        """The number of windows in `evidence`, or without an alarm in the last `span`."""
        return len(self._condition.evidence or _select(self._recent, _is_flagged))

    @property
    def retained_windows(self) -> list[ScoredWindow]:
        """The arguments of `step` that can still contribute to an alarm."""
        return [scored for scored in self._inputs if _is_flagged(scored) or scored.transient_db]

    def step(self, scored: ScoredWindow) -> bool:
        """Take the next window, and return whether `kind` changed. Overlapping ones are skipped."""
        if scored.overlaps:
            return False
        if scored.row.verdict is not Verdict.STOPPED:
            self._inputs.append(scored)
        for released in self._ramps.step(self._knocks.step(scored)):
            self._update_conditions(released)
        previous_kind, self.kind = self.kind, self._condition.kind
        return self.kind is not previous_kind

    @property
    def _condition(self) -> _Condition:
        raised = self._signal_loss or self._fault or self._long_stop or self._warning
        return raised or _Condition(Verdict.HEALTHY)

    def _update_conditions(self, scored: ScoredWindow) -> None:
        self._recent.append(scored)
        if raised := self._find_majority(self._recent, _is_signal_loss, self._signal_loss):
            self._signal_loss = raised
        elif self._can_clear(self._recent, _is_signal_loss):
            self._signal_loss = None

        seconds = scored.row.end - scored.row.start
        if scored.row.verdict is Verdict.STOPPED:
            self.stopped_seconds += seconds
            self._update_long_stop(scored, seconds)
        elif not _is_signal_loss(scored):
            self.running_seconds += seconds
            self._running.append(scored)
            self._first_stopped, self._stop_seconds, self._long_stop = None, 0.0, None
            last_running = list(self._running)[-self.rule.span :]
            self._update_fault(scored, last_running)
            self._update_warning(last_running)

    def _update_fault(self, scored: ScoredWindow, last_running: list[ScoredWindow]) -> None:
        """An intermittent fault clears only after several times its longest gap, so cannot flap."""
        if _is_fault(scored):
            raised = self._find_majority(self._recent, _is_fault, self._fault)
            if self._fault and (raised := raised or self._extend_fault(self._fault, scored)):
                self._max_gap = max(self._max_gap, self._gap)
            if raised := raised or self._find_intermittent_fault(scored):
                self._fault, self._gap = raised, 0
                return
        self._gap += 1
        hold_count = min(_HOLD_GAP_FACTOR * self._max_gap, self.rule.long_span)
        if self._gap >= hold_count and self._can_clear(last_running, _is_fault):
            self._fault, self._max_gap = None, 0

    def _extend_fault(self, fault: _Condition, scored: ScoredWindow) -> _Condition | None:
        """Return `fault` with `scored` as further evidence, unless it is an unrelated noise."""
        if fault.evidence and not any(is_same_fault(scored, other) for other in fault.evidence):
            return None
        return _Condition(fault.kind, [*fault.evidence, scored][-self.rule.span :])

    def _find_intermittent_fault(self, scored: ScoredWindow) -> _Condition | None:
        matches = {
            index: other
            for index, other in enumerate(self._running)
            if _is_fault(other) and is_same_fault(scored, other)
        }
        if fsum(map(_compute_weight, matches.values())) < self.rule.needed:
            return None
        self._max_gap = max(self._max_gap, *(end - start - 1 for start, end in pairwise(matches)))
        return _Condition(scored.row.verdict, list(matches.values()))

    def _update_warning(self, last_running: list[ScoredWindow]) -> None:
        # Noises during a long stop are adjacent among the running windows, but not in `_recent`.
        raised = self._find_majority(last_running, _is_unfamiliar) or self._find_majority(
            self._recent, lambda scored: _is_unfamiliar(scored) or _is_fault(scored)
        )
        if self._fault and not _select(raised.evidence if raised else [], _is_unfamiliar):
            self._warning = None
        elif raised:
            self._warning = replace(raised, kind=Verdict.UNFAMILIAR)
        elif self._can_clear(last_running, _is_flagged):
            self._warning = None

    def _update_long_stop(self, scored: ScoredWindow, seconds: float) -> None:
        first = self._first_stopped = self._first_stopped or scored
        self._stop_seconds += seconds
        if first.recorded_at and scored.recorded_at:  # a recorder may keep only occasional clips
            elapsed_seconds = (scored.recorded_at - first.recorded_at).total_seconds() + seconds
            self._stop_seconds = max(self._stop_seconds, elapsed_seconds)
        if self._max_stop_seconds is not None and self._stop_seconds > self._max_stop_seconds:
            reason = (
                f"stopped for {self._stop_seconds:.0f} s, longer than the limit of "
                f"{self._max_stop_seconds:g} s"
            )
            evidence = replace(scored, row=replace(scored.row, reason=reason))
            self._long_stop = _Condition(Verdict.STOPPED, [evidence])

    def _find_majority(
        self,
        windows: Iterable[ScoredWindow],
        predicate: Callable[[ScoredWindow], bool],
        current: _Condition | None = None,
    ) -> _Condition | None:
        """The `current` kind persists until another has `needed` windows of its own."""
        evidence = _select(windows, predicate)
        if len(evidence) < self.rule.needed:
            return None
        [(kind, kind_count)] = Counter(scored.row.verdict for scored in evidence).most_common(1)
        return _Condition(
            current.kind if current and kind_count < self.rule.needed else kind, evidence
        )

    def _can_clear(
        self, windows: Sequence[ScoredWindow], predicate: Callable[[ScoredWindow], bool]
    ) -> bool:
        other_count = len(windows) - len(_select(windows, predicate))
        return other_count >= self.rule.span - self.rule.clear_at


def is_same_fault(first: ScoredWindow, second: ScoredWindow) -> bool:
    """Return whether two windows have the same change, or the same knock."""
    if is_same_change(first.residual_db, second.residual_db):
        return True
    return bool(first.transient_db and second.transient_db) and is_same_change(
        first.transient_residual_db, second.transient_residual_db
    )


def _compute_weight(scored: ScoredWindow) -> float:
    """Return 1 for a gross fault and less for a marginal one, which healthy sound can produce."""
    if scored.row.change_db is None:
        return 1.0
    return min(max(scored.row.change_db / _GROSS_CHANGE_DB, _MIN_WEIGHT), 1.0)


def _select(
    windows: Iterable[ScoredWindow], predicate: Callable[[ScoredWindow], bool]
) -> list[ScoredWindow]:
    return list(filter(predicate, windows))


def _is_flagged(scored: ScoredWindow) -> bool:
    return scored.row.verdict.is_flagged


def _is_unfamiliar(scored: ScoredWindow) -> bool:
    return scored.row.verdict is Verdict.UNFAMILIAR


def _is_fault(scored: ScoredWindow) -> bool:
    """An `unusable` window that could be measured is clipped, which may be a very loud fault."""
    is_clipped = scored.row.verdict is Verdict.UNUSABLE and scored.segment_levels_db is not None
    return is_clipped or scored.row.verdict is Verdict.ANOMALY


def _is_signal_loss(scored: ScoredWindow) -> bool:
    return scored.row.verdict in (Verdict.SILENT, Verdict.UNUSABLE) and not _is_fault(scored)
