"""Rejection of fault-labeled, invalid, clipped and duplicate training input."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from oddhum.audio.sources import Audio, Source, find_sources
from oddhum.features.types import ExtractedWindow, InvalidWindow, WindowMeasurements
from oddhum.scoring.results import Row
from oddhum.scoring.scorer import check_clipping, create_invalid_row
from oddhum.support.errors import InputError
from oddhum.support.text import format_count

MIN_WINDOW_COUNT, MAX_WINDOW_COUNT = 8, 2000
_FAULT_WORD = re.compile(
    r"(?<![a-z])(?<!\bno[-_ ])(?<!\bno[nt][-_ ])"
    r"(abnormal|anomaly|anomalous|faulty)(?![a-z]|.free)",
    re.I,
)
_DIRECTORY_LABEL = re.compile(
    r"(?P<fault>abnormal|anomal(y|ies|ous)|faulty)|healthy|normal|train", re.I
)
_DEAD_INPUT_DB, _MAX_WHITE_RANGE_DB = 55.0, 2.0
_DUPLICATE = InvalidWindow("the same sound as another window")
_ALREADY_LEARNED = InvalidWindow("the same sound as one that the model has learned")


@dataclass(frozen=True, eq=False)
class ScreeningResult:
    """The accepted windows with their measurements, and a row for each rejected window."""

    windows: list[ExtractedWindow] = field(default_factory=list)
    measurements: list[WindowMeasurements] = field(default_factory=list)
    left_out: list[Row] = field(default_factory=list)


def find_healthy_sources(audio: Audio, sample_rate: int | None) -> list[Source]:
    """Return the sources to learn from.

    Raises:
        InputError: A path does not exist, or its name labels it as faulty.
    """
    sources = find_sources(audio, sample_rate)
    paths = [source for source in sources if isinstance(source, Path)]
    if missing := [path for path in paths if not os.path.lexists(path)]:
        raise InputError(f"no such file or directory: {missing[0]}")
    reject_fault_labeled_paths(paths)
    return sources


def reject_fault_labeled_paths(files: Sequence[Path]) -> None:
    """Raise `InputError` if a file's or directory's name labels a recording as faulty."""
    paths = [file.absolute() for file in files]
    levels = zip(*{path.parent.parts for path in paths}, strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    if labeled := [path for path in paths if _is_labeled_faulty(path.parts, common_depth)]:
        raise InputError(
            f"{format_count(len(labeled), 'file')} labelled as faulty would be learned as healthy, "
            f"such as {labeled[0]}. Give only healthy recordings, or rename these if they are."
        )


def screen_windows(
    extracted: Iterable[ExtractedWindow],
    *,
    min_count: int,
    known: Collection[int] = (),
    running_level_db: float | None = None,
) -> ScreeningResult:
    """Accept the valid, distinct, non-overlapping windows whose fingerprints are not `known`.

    Args:
        running_level_db: The machine's level. By default, that of the louder windows.

    Raises:
        InputError: Most windows are invalid, or fewer than `min_count` are accepted.
    """
    windows = _limit_spectrograms(window for window in extracted if not window.overlaps)
    valid = [w.measurements for w in windows if isinstance(w.measurements, WindowMeasurements)]
    typical_clipping = float(np.quantile([each.clipped_fraction for each in valid] or [0], 0.75))
    if running_level_db is None:
        running_level_db = float(np.quantile([each.level_db for each in valid] or [0], 0.9))

    result, invalid_rows = ScreeningResult(), []
    duplicates = dict.fromkeys(known, _ALREADY_LEARNED)
    for window in windows:
        outcome, duplicate = window.measurements, None
        if isinstance(outcome, WindowMeasurements):
            duplicate = duplicates.get(outcome.fingerprint)
            outcome = (
                duplicate
                or check_clipping(outcome, typical_clipping)
                or _check_dead_input(outcome, running_level_db)
                or outcome
            )
        if isinstance(outcome, WindowMeasurements):
            duplicates[outcome.fingerprint] = _DUPLICATE
            result.windows.append(window)
            result.measurements.append(outcome)
        else:
            result.left_out.append(create_invalid_row(window, outcome))
            invalid_rows += [] if duplicate else result.left_out[-1:]
    _validate_counts(result, invalid_rows, min_count)
    return result


def _check_dead_input(window: WindowMeasurements, running_level_db: float) -> InvalidWindow | None:
    """White noise far below the machine is a converter's own, and must not be learned as a stop."""
    deficit_db = running_level_db - window.level_db
    quarters_db = window.features.views["tones"].reshape(4, -1).mean(axis=1)
    if deficit_db < _DEAD_INPUT_DB or np.ptp(quarters_db) > _MAX_WHITE_RANGE_DB:
        return None
    reason = f"only white noise, {deficit_db:.0f} dB below the machine: is the microphone dead?"
    return InvalidWindow(reason, is_silent=True)


def _is_labeled_faulty(parts: Sequence[str], common_depth: int) -> bool:
    """Above `common_depth`, a name such as `anomaly-detection/` is a project's, not a label.

    There only an exact name counts, and only the innermost: `anomaly/pump/healthy/` is healthy.
    """
    if any(map(_FAULT_WORD.search, parts[common_depth:])):
        return True
    labels = filter(None, map(_DIRECTORY_LABEL.fullmatch, reversed(parts[:-1])))
    return any(label["fault"] for label in islice(labels, 1))


def _validate_counts(result: ScreeningResult, invalid_rows: list[Row], min_count: int) -> None:
    count, example = len(result.windows), ""
    if rows := invalid_rows or result.left_out:
        example = f" {len(result.left_out):,} left out, such as {rows[0].file}: {rows[0].reason}"
    if len(invalid_rows) > count:
        raise InputError(f"most of the input cannot be used.{example}")
    if count < min_count:
        raise InputError(
            f"too few healthy windows: {count} distinct and usable, expected at least "
            f"{min_count}. Add recordings, or use a shorter window.{example}"
        )


def _limit_spectrograms(extracted: Iterable[ExtractedWindow]) -> list[ExtractedWindow]:
    """Keep the spectrograms of at most `MAX_WINDOW_COUNT` evenly spaced windows."""
    windows: list[ExtractedWindow] = []
    stride = 1
    for index, window in enumerate(extracted):
        windows.append(_drop_spectrogram(window) if index % stride else window)
        if len(windows) == MAX_WINDOW_COUNT * stride:
            windows[stride :: 2 * stride] = map(_drop_spectrogram, windows[stride :: 2 * stride])
            stride *= 2
    return windows


def _drop_spectrogram(window: ExtractedWindow) -> ExtractedWindow:
    measurements = window.measurements
    if isinstance(measurements, InvalidWindow) or measurements.features.spectrogram is None:
        return window
    features = replace(measurements.features, spectrogram=None)
    return replace(window, measurements=replace(measurements, features=features))
