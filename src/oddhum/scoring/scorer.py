"""Conversion of extracted windows to rows, shared by every command that scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddhum.detectors.protocol import Detector
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.kinematics import Kinematics
from oddhum.features.types import ExtractedWindow, InvalidWindow, WindowMeasurements
from oddhum.features.views import Views, stack_views
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.effect_size import (
    compute_change_db,
    compute_coarse_levels_db,
    compute_residual_db,
)
from oddhum.scoring.operating_state import check_operating_state, may_be_stopped
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.scoring.results import Row, ScoredWindow, Verdict
from oddhum.scoring.sequence import compute_transient_excess_db, compute_transient_residual_db
from oddhum.support.types import FloatArray
lazy from oddhum.scoring.fault_matching import FaultMatcher, combine_p_values
lazy from oddhum.scoring.fault_naming import FaultNamer
lazy from oddhum.scoring.findings import Finding, compute_findings
lazy from oddhum.scoring.intermediate_speed import compute_speed_residual_db

_MIN_CLIPPED_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class WindowScorer:
    """Scores each window independently of all others."""

    extractor: FeatureExtractor
    detector: Detector
    reference_set: ReferenceSet
    suspect_set: ReferenceSet
    stopped_set: ReferenceSet
    calibration: Calibration
    fault_examples: dict[str, ReferenceSet]
    kinematics: Kinematics | None

    def score_window(self, window: ExtractedWindow, *, explain: bool = False) -> ScoredWindow:
        """Score `window`. With `explain`, a healthy window also gets a reason."""
        measurements, healthy = window.measurements, self.reference_set
        if isinstance(measurements, InvalidWindow):
            row = create_invalid_row(window, measurements)
            return ScoredWindow(row, window.overlaps, window.recorded_at)
        transient_db, residual_db, transient_residual_db = 0.0, None, None
        if state := check_operating_state(measurements, healthy, self.stopped_set):
            row = Row(window.file, window.start, window.end, None, None, *state)
        elif clipping := check_clipping(measurements, float(healthy.clipped_fractions.max())):
            row = create_invalid_row(window, clipping)
        else:
            residual_db = self._compute_residual_db(measurements.features.views)
            if transient_db := compute_transient_excess_db(measurements, healthy):
                transient_residual_db = compute_transient_residual_db(measurements, healthy)
            change_db = compute_change_db(residual_db)
            row = self._create_row(window, measurements, change_db, transient_db, explain)
        return ScoredWindow(
            row,
            window.overlaps,
            window.recorded_at,
            transient_db,
            spectrum_db=measurements.features.views["steady"][0],
            segment_levels_db=measurements.segment_levels_db,
            residual_db=residual_db,
            transient_residual_db=transient_residual_db,
            may_be_stopped=row.verdict.is_flagged
            and may_be_stopped(measurements, healthy, self.stopped_set),
        )

    def compute_findings(self, measurements: WindowMeasurements) -> list[Finding]:
        """Return the ways in which a window differs most from the nearest healthy ones."""
        return compute_findings(measurements, self.reference_set, self.extractor, self.kinematics)

    def _compute_residual_db(self, views: Views) -> FloatArray:
        [levels_db] = compute_coarse_levels_db(stack_views([views]))
        residual_db = compute_residual_db(levels_db, self._healthy_levels_db)
        if compute_change_db(residual_db) < self.calibration.anomaly_change_db:
            return residual_db
        centers_hz = self.extractor.analyzer.steady_filterbank.centers_hz
        steady_db = compute_speed_residual_db(views, self.reference_set, centers_hz)
        if steady_db is None:
            return residual_db
        return np.pad(steady_db, (0, len(residual_db) - len(steady_db)))

    def _create_row(
        self,
        window: ExtractedWindow,
        measurements: WindowMeasurements,
        change_db: float,
        transient_db: float,
        explain: bool,
    ) -> Row:
        features = measurements.features
        score = float(self.detector.score_windows([features])[0])
        score, fault = self._apply_labels(score, features.views)
        verdict = self.calibration.get_verdict(score, change_db)
        if fault is not None:
            verdict = Verdict.ANOMALY  # a confirmed fault is no drift, however small

        reasons = [] if fault is None else [f"resembles the labelled fault {fault}"]
        if explain or verdict.is_flagged:
            reasons += [finding.text for finding in self.compute_findings(measurements)]
        if transient_db:
            seconds = window.start + measurements.transient.peak_seconds
            reasons.append(f"one-off sound at {seconds:.1f} s ({transient_db:+.0f} dB)")
        if measurements.correction:
            reasons.append(measurements.correction)
        encoding = measurements.lossy_encoding
        if verdict.is_flagged and encoding and self.reference_set.is_lossy.mean() < 0.5:
            reasons.append(f"{encoding} encoding changes the sound; the model learned without it")
        p_value, reason = self.calibration.compute_p_value(score), "; ".join(reasons)
        return Row(
            window.file, window.start, window.end, score, p_value, verdict, reason, change_db, fault
        )

    def _apply_labels(self, score: float, views: Views) -> tuple[float, str | None]:
        """Return the score with the evidence of the labeled faults, and the name of a match."""
        if not self.fault_examples:
            return score, None
        calibration, match_p_value = self.calibration, self._fault_matcher.compute_p_value(views)
        p_value = combine_p_values(calibration.compute_p_value(score), match_p_value)
        is_match = max(p_value, match_p_value) < calibration.false_alarm_rate
        fault = self._fault_namer.name_window(views) if is_match else None
        return calibration.compute_score(p_value), fault

    @cached_property
    def _fault_namer(self) -> FaultNamer:
        return FaultNamer(self.reference_set, self.fault_examples)

    @cached_property
    def _fault_matcher(self) -> FaultMatcher:
        return FaultMatcher(self.reference_set, self.fault_examples)

    @cached_property
    def _healthy_levels_db(self) -> FloatArray:
        return compute_coarse_levels_db((self.reference_set + self.suspect_set).views)


def check_clipping(window: WindowMeasurements, healthy_fraction: float) -> InvalidWindow | None:
    """Return why `window` is invalid if it clips far more than healthy windows do."""
    if window.clipped_fraction <= _MIN_CLIPPED_FRACTION + 2 * healthy_fraction:
        return None
    fraction = window.clipped_fraction
    return InvalidWindow(
        f"{fraction:.0%} of samples are clipped: a very loud fault, or lower the gain"
    )


def create_invalid_row(window: ExtractedWindow, invalid: InvalidWindow) -> Row:
    """Return the row of a window that has no score."""
    verdict = Verdict.SILENT if invalid.is_silent else Verdict.UNUSABLE
    return Row(window.file, window.start, window.end, None, None, verdict, invalid.reason)
