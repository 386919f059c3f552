"""`--learn`: fitting a model on the first windows of a live source."""

from pathlib import Path

import numpy as np

from oddhum.audio.windows import DecodeFailure, Window
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.types import ExtractedWindow, InvalidWindow, WindowMeasurements
from oddhum.model.fitting import fit_from_windows
from oddhum.model.model import Model
from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import LearningEvent
from oddhum.monitor.recorder import ClipRecorder
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.errors import InputError
from oddhum.training.screening import MIN_WINDOW_COUNT, reject_fault_labeled_paths
from oddhum.training.stops import find_stops

_MIN_RUN_COUNT, _MIN_RUN_EXCESS_DB = 3, 10.0
_MAX_EXTENSION_FACTOR = 3


class LiveTrainer:
    """Collects `seconds` of valid windows, or up to three times that if the machine seldom runs.

    Raises:
        InputError: `seconds` holds fewer than `MIN_WINDOW_COUNT` windows.
    """

    def __init__(
        self,
        extractor: FeatureExtractor,
        seconds: float,
        event_bus: EventBus,
        recorder: ClipRecorder,
    ) -> None:
        self._extractor, self._seconds = extractor, seconds
        self._event_bus, self._recorder = event_bus, recorder
        self._windows: list[ExtractedWindow] = []
        self._measurements: list[WindowMeasurements] = []
        window_seconds = extractor.window_seconds
        self._required_count = int(seconds / window_seconds + 1e-6)
        self._max_count = _MAX_EXTENSION_FACTOR * self._required_count
        if self._required_count < MIN_WINDOW_COUNT:
            raise InputError(
                f"a model needs {MIN_WINDOW_COUNT} windows of {window_seconds:.3g} s; learn for "
                f"{MIN_WINDOW_COUNT * window_seconds:.0f} s or more, or give a shorter --window"
            )

    @property
    def is_complete(self) -> bool:
        return len(self._windows) >= self._required_count

    def add_window(self, window: Window | DecodeFailure) -> None:
        """Collect `window` if it is valid, and publish the progress."""
        extracted, note = self._extractor.extract_window(window), ""
        if isinstance(extracted.measurements, InvalidWindow):
            note = f"left out: {extracted.measurements.reason}"
        elif isinstance(window, Window) and not window.overlaps:
            self._windows.append(extracted)
            self._measurements.append(extracted.measurements)
            self._recorder.record_training_window(window)
            if self.is_complete and (missing_count := self._count_missing_running_windows()):
                self._required_count += missing_count
                self._seconds = self._required_count * self._extractor.window_seconds
                note = "extended, because the machine was mostly stopped"
        publish_progress(self._event_bus, self._get_collected_seconds(), self._seconds, note)

    def fit_model(self) -> Model:
        """Fit a signature model on the collected windows.

        Raises:
            InputError: They are too few, or come from files that are labeled as faulty.
        """
        if not self.is_complete:
            raise InputError(
                f"the input ended after {self._get_collected_seconds():.0f} usable seconds of the "
                f"{self._seconds:g} to learn; no model was saved"
            )
        paths = sorted({Path(window.file) for window in self._windows})
        reject_fault_labeled_paths([path for path in paths if path.suffix])
        return fit_from_windows(self._windows, self._extractor)

    def _get_collected_seconds(self) -> float:
        return len(self._windows) * self._extractor.window_seconds

    def _count_missing_running_windows(self) -> int:
        windows = ReferenceSet.from_measurements(self._measurements)
        centers_hz = self._extractor.analyzer.steady_filterbank.centers_hz
        is_stopped, is_ramp = find_stops(windows, centers_hz)
        is_running = ~is_stopped & ~is_ramp
        # `find_stops` takes too few running windows for interference, and the room for the machine.
        is_loud = windows.levels_db > np.median(windows.levels_db) + _MIN_RUN_EXCESS_DB
        if not is_stopped.any() and is_loud.sum() >= _MIN_RUN_COUNT:
            is_running = is_loud
        missing_count = MIN_WINDOW_COUNT - int(is_running.sum())
        return max(min(missing_count, self._max_count - len(windows)), 0)


def publish_progress(
    event_bus: EventBus, collected_seconds: float, seconds: float, note: str = ""
) -> None:
    """Publish a `learning` event for `collected_seconds` of the required `seconds`."""
    message = f"learning: {collected_seconds:.0f} of {seconds:g} s" + (f"; {note}" if note else "")
    event_bus.publish(
        LearningEvent(heard_seconds=collected_seconds, seconds=seconds, message=message)
    )
