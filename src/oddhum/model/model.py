"""The fitted model: the public facade over scoring, training and the model file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from oddhum.audio.sources import Audio, Source, find_sources
from oddhum.detectors.registry import create_trainer
from oddhum.features.types import ExtractedWindow
from oddhum.model_file.container import FORMAT_VERSION, read_model_file, write_model_file
from oddhum.model_file.contents import ModelContents
from oddhum.scoring.alarm_rule import AlarmRule
from oddhum.scoring.calibration import DEFAULT_ANOMALY_CHANGE_DB, validate_false_alarm_rate
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.scoring.results import Row, ScoredWindow, Verdict
from oddhum.scoring.scorer import WindowScorer
from oddhum.scoring.sequence import RecordingSequence
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.text import format_count
from oddhum.support.types import FloatArray
lazy from oddhum.training.cross_validation import subsample_evenly
lazy from oddhum.training.pipeline import train_components
lazy from oddhum.training.screening import (
    MIN_WINDOW_COUNT,
    ScreeningResult,
    find_healthy_sources,
    screen_windows,
)

_MAX_FAULT_NAME_LENGTH, _MAX_FAULT_EXAMPLE_COUNT = 100, 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ModelContents):
    """What a healthy machine sounds like. It is immutable: its methods return new models.

    Every `audio` argument is files, directories, or arrays at `sample_rate` Hz.

    Attributes:
        left_out: The windows that the last training step rejected.
        suspects: Those of its windows that are unlike the rest.
        previous_rows: After `update`, the rows that the old model gave the new windows.
        format_version: The format of the file that the model was loaded from.

    These four are not saved.
    """

    left_out: tuple[Row, ...] = ()
    suspects: tuple[Row, ...] = ()
    previous_rows: tuple[Row, ...] = ()
    format_version: int = FORMAT_VERSION

    def __repr__(self) -> str:
        return f"<oddhum.Model: {self.method}, {len(self.reference_set)} healthy windows>"

    @property
    def rank(self) -> int | None:
        return self.detector.rank

    @property
    def faults(self) -> dict[str, int]:
        """The number of labeled windows of each fault."""
        return {name: len(windows) for name, windows in self.fault_examples.items()}

    @property
    def alarm_rule(self) -> AlarmRule:
        false_alarm_rate = self.calibration.false_alarm_rate
        return AlarmRule.select_for_rate(false_alarm_rate, self.extractor.window_seconds)

    def score(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> list[Row]:
        """Return one row per window. An unreadable file gets a row with the reason."""
        extracted = self.extract_sources(find_sources(audio, sample_rate), sample_rate, progress)
        return [scored.row for scored in self.score_windows(extracted)]

    def extract_sources(
        self,
        sources: Sequence[Source],
        sample_rate: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[ExtractedWindow]:
        """Extract `sources`. `sample_rate` overrides the stored rate of inputs that state none."""
        options = self.extractor.read_options
        options = replace(options, sample_rate=sample_rate or options.sample_rate)
        return replace(self.extractor, read_options=options).extract_sources(sources, progress)

    def score_windows(self, extracted: Iterable[ExtractedWindow]) -> Iterator[ScoredWindow]:
        """Score windows as they arrive. One that starts at 0 s begins a new recording."""
        scorer, sequence = self.create_scorer(), RecordingSequence()
        for window in extracted:
            if window.start == 0:
                sequence = RecordingSequence()
            yield sequence.step(scorer.score_window(window))

    def create_scorer(self) -> WindowScorer:
        return WindowScorer(
            self.extractor,
            self.detector,
            self.reference_set,
            self.suspect_set,
            self.stopped_set,
            self.calibration,
            self.fault_examples,
            self.kinematics,
        )

    def calibrate(
        self,
        *,
        false_alarm_rate: float | None = None,
        healthy: Audio | None = None,
        faulty: Audio | None = None,
        sample_rate: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Return the same detector with new thresholds.

        Args:
            false_alarm_rate: The fraction of healthy windows that may be flagged.
            healthy: Recordings new to the model, whose scores replace the held-out scores.
            faulty: Recordings that set one threshold, at the maximum of Youden's J.

        Raises:
            InputError: Both `faulty` and `false_alarm_rate` are given, too few windows can be
                scored, or most `healthy` windows are anomalies.
        """
        if faulty is not None and false_alarm_rate is not None:
            raise InputError("faulty clips and a false-alarm rate each set the threshold; give one")
        calibration, left_out = self.calibration, []
        unlabeled = replace(self, fault_examples={})  # the calibration is the detector's own
        if healthy is not None:
            new = self._screen_new_windows(healthy, sample_rate, MIN_WINDOW_COUNT, progress)
            rows = [scored.row for scored in unlabeled.score_windows(new.windows)]
            scores, left_out = _collect_scores(rows, MIN_WINDOW_COUNT, "healthy"), new.left_out
            if sum(map(self._is_gross_anomaly, rows)) > len(scores) / 2:
                raise InputError(
                    "most of these healthy clips are anomalies to this model, so a threshold "
                    "above them would hide faults; teach them with `update` or `fit`"
                )
            calibration = replace(calibration, healthy_scores=scores)
        if false_alarm_rate is not None:
            validate_false_alarm_rate(false_alarm_rate)
            calibration = replace(calibration, false_alarm_rate=false_alarm_rate)
        if faulty is not None:
            rows = self.score(faulty, sample_rate=sample_rate, progress=progress)
            calibration = calibration.fit_youden_threshold(_collect_scores(rows, 1, "faulty"))
            left_out += [row for row in rows if row.score is None]
        return replace(self, calibration=calibration, left_out=tuple(left_out), suspects=())

    def update(
        self,
        audio: Audio,
        *,
        force: bool = False,
        sample_rate: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Return a signature model that has also learned `audio` as healthy.

        Args:
            force: Learn windows that are gross anomalies to this model.

        Raises:
            InputError: The method is not `signature`, no window is new and valid, or a window is
                a gross anomaly and `force` is not set.
        """
        trainer = create_trainer(self.method, channel_count=len(self.extractor.channel_names))
        if trainer.requires_log_mel:
            raise InputError(f"only a signature model can be updated; fit {self.method} again")
        new = self._screen_new_windows(audio, sample_rate, 1, progress)
        previous_rows = tuple(self.create_scorer().score_window(w).row for w in new.windows)
        windows = self.reference_set + self.suspect_set + self.stopped_set
        windows += ReferenceSet.from_measurements(new.measurements)
        components = train_components(
            trainer,
            self.extractor,
            windows,
            false_alarm_rate=self.calibration.false_alarm_rate,
            progress=progress,
        )
        # Stops and ramps are unlike the running machine, but are not learned as its sound.
        running = components.reference_set + components.suspect_set
        fingerprints = [each.fingerprint for each in new.measurements]
        running_rows = list(compress(previous_rows, np.isin(fingerprints, running.fingerprints)))
        if not force and (anomalies := list(filter(self._is_gross_anomaly, running_rows))):
            worst = max(anomalies, key=lambda row: row.change_db or 0)
            raise InputError(
                f"{len(anomalies)} of {format_count(len(previous_rows), 'new window')} would be "
                f"learned despite a change of up to {worst.change_db:.0f} dB, such as "
                f"{worst.file}: {worst.reason}. If the machine was healthy, repeat with --force"
            )
        # Windows that the old model mostly flagged are from another run, however near it is.
        flagged_count = sum(row.verdict.is_flagged for row in running_rows)
        is_new_run = flagged_count >= max(MIN_WINDOW_COUNT, len(running_rows) / 2)
        provisional = components.provisional and self.provisional and not is_new_run
        components = replace(components, provisional=provisional)
        is_suspect = np.isin(fingerprints, components.suspect_set.fingerprints)
        return replace(
            self,
            **vars(components),
            left_out=tuple(new.left_out),
            suspects=tuple(compress(previous_rows, is_suspect)),
            previous_rows=previous_rows,
        )

    def label(
        self,
        audio: Audio,
        *,
        fault: str,
        sample_rate: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Return a model that also stores `audio` as examples of the confirmed fault `fault`.

        Raises:
            InputError: The name is empty or not printable, or no window is new and valid.
        """
        name = fault.strip()
        if not (name.isprintable() and 0 < len(name) <= _MAX_FAULT_NAME_LENGTH):
            raise InputError(
                f"expected 1 to {_MAX_FAULT_NAME_LENGTH} printable characters as the fault's name, "
                f"got {fault!r}"
            )
        extracted = self.extract_sources(find_sources(audio, sample_rate), sample_rate, progress)
        stored_sets = self.reference_set, *self.fault_examples.values()
        known = [*stored.fingerprints.tolist() for stored in stored_sets]
        new = screen_windows(extracted, min_count=1, known=known)
        scorer = self.create_scorer()
        rows = [scorer.score_window(window).row for window in new.windows]
        is_scored = np.array([row.score is not None for row in rows])
        if not is_scored.any():
            raise InputError(f"no window can be labelled; {rows[0].file}: {rows[0].reason}")
        examples = ReferenceSet.from_measurements(new.measurements)[is_scored]
        if name in self.fault_examples:
            examples = self.fault_examples[name] + examples
        examples = examples[subsample_evenly(np.arange(len(examples)), _MAX_FAULT_EXAMPLE_COUNT)]
        return replace(
            self,
            fault_examples=self.fault_examples | {name: examples},
            left_out=(*new.left_out, *(row for row in rows if row.score is None)),
            suspects=(),
        )

    def remove_label(self, fault: str) -> Self:
        """Return a model without the examples of `fault`, or raise `InputError` if it has none."""
        if fault not in self.fault_examples:
            raise InputError(f"no fault is labelled {fault!r}; the labels are {list(self.faults)}")
        others = {name: each for name, each in self.fault_examples.items() if name != fault}
        return replace(self, fault_examples=others, left_out=(), suspects=())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file atomically."""
        write_model_file(path, self)

    def _is_gross_anomaly(self, row: Row) -> bool:
        is_large = (row.change_db or 0) >= DEFAULT_ANOMALY_CHANGE_DB
        return row.verdict is Verdict.ANOMALY and (is_large or row.fault is not None)

    def _screen_new_windows(
        self, audio: Audio, sample_rate: int | None, min_count: int, progress: ProgressCallback
    ) -> ScreeningResult:
        sources = find_healthy_sources(audio, sample_rate)
        extracted = self.extract_sources(sources, sample_rate, progress)
        known = self.reference_set.fingerprints.tolist()
        level_db = float(np.median(self.reference_set.levels_db))
        return screen_windows(
            extracted, min_count=min_count, known=known, running_level_db=level_db
        )


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file of any released format.

    Raises:
        InputError: The file is missing, damaged, not a model, or of a newer format.
    """
    contents, format_version = read_model_file(path)
    return Model(**vars(contents), format_version=format_version)


def _collect_scores(rows: Iterable[Row], min_count: int, label: str) -> FloatArray:
    scores = [row.score for row in rows if row.score is not None]
    if len(scores) < min_count:
        raise InputError(
            f"expected at least {min_count} scorable {label} windows, got {len(scores)}"
        )
    return np.array(scores)
