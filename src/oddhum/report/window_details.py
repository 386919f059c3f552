"""Full measurements of selected windows. Scoring keeps no samples, so they are decoded again."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oddhum.audio.quality import CleanSignal, check_sensor
from oddhum.audio.sources import Source
from oddhum.audio.windows import Window, read_windows
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.types import WindowMeasurements
from oddhum.features.views import Analysis, Views
from oddhum.model.model import Model
from oddhum.scoring.findings import Finding
from oddhum.scoring.results import Row, ScoredWindow, Verdict
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback


@dataclass(frozen=True, eq=False)
class WindowDetails:
    """One window's data for the charts.

    Attributes:
        channel_index: The channel with the strongest finding. The attributes below describe it.
        lead_seconds: The duration of the padding that the analysis excludes at the start.
        findings: Empty unless the window has a score and is flagged.
        healthy_views: Those of the model's healthy windows, one per entry of the first axis.
        changes_db: The window's views minus the mean of its nearest healthy windows.
        stds_db: The standard deviation of `changes_db` among healthy windows.
    """

    scored: ScoredWindow
    window: Window
    measurements: WindowMeasurements
    channel_index: int
    lead_seconds: float
    analysis: Analysis
    findings: list[Finding]
    healthy_views: Views
    changes_db: Views
    stds_db: Views

    @property
    def row(self) -> Row:
        return self.scored.row

    def get_findings(self, view: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.view == view]


def collect_window_details(
    model: Model, scored_windows: Sequence[ScoredWindow], sources: Sequence[Source]
) -> list[WindowDetails]:
    """Decode and measure `scored_windows`, which came from `sources` and have a spectrum.

    Raises:
        InputError: A file has changed since it was scored.
    """
    windows = _reread_windows(model.extractor, [scored.row for scored in scored_windows], sources)
    return [
        _measure_details(model, scored, window)
        for scored, window in zip(scored_windows, windows, strict=True)
    ]


def find_nearest_healthy_windows(
    model: Model,
    scored_windows: Sequence[ScoredWindow],
    healthy_sources: Sequence[Source],
    progress: ProgressCallback,
) -> list[Window]:
    """Return, for each window, the `healthy` one with the nearest level-normalized spectrum.

    Raises:
        InputError: No window of `healthy_sources` has the verdict `healthy`.
    """
    candidates = [
        scored
        for scored in model.score_windows(model.extract_sources(healthy_sources, progress=progress))
        if scored.row.verdict is Verdict.HEALTHY
    ]
    if not candidates:
        raise InputError(
            "no window of the --healthy recordings has the verdict healthy; "
            "give recordings like those that the model was fitted on"
        )
    spectra_db = np.array([candidate.spectrum_db for candidate in candidates])
    rows = []
    for scored in scored_windows:
        # The median and the L1 norm keep the faulty bands from deciding the choice.
        differences_db = spectra_db - scored.spectrum_db
        differences_db -= np.median(differences_db, axis=1, keepdims=True)
        rows.append(candidates[np.abs(differences_db).sum(axis=1).argmin()].row)
    return _reread_windows(model.extractor, rows, healthy_sources)


def _measure_details(model: Model, scored: ScoredWindow, window: Window) -> WindowDetails:
    extractor, healthy = model.extractor, model.reference_set
    measurements = extractor.extract_window(window).measurements
    if not isinstance(measurements, WindowMeasurements):
        raise _create_changed_error(scored.row)
    signal = check_sensor(window, extractor.window_seconds)
    assert isinstance(signal, CleanSignal)
    findings = model.create_scorer().compute_findings(measurements)
    channel_index = findings[0].channel_index
    has_findings = scored.row.verdict.is_flagged and scored.row.score is not None

    def select_channel(views: Views) -> Views:
        channel_count = len(extractor.channel_names)
        return {
            name: np.split(view, channel_count, axis=-1)[channel_index]
            for name, view in views.items()
        }

    views = measurements.features.views
    neighbors = healthy.find_nearest_indices(views)
    return WindowDetails(
        scored=scored,
        window=window,
        measurements=measurements,
        channel_index=channel_index,
        lead_seconds=signal.lead_seconds,
        analysis=extractor.analyze_channels(window)[channel_index],
        findings=[one for one in findings if has_findings and one.channel_index == channel_index],
        healthy_views=select_channel(healthy.views),
        changes_db=select_channel(
            {
                name: views[name] - view[neighbors].mean(axis=0)
                for name, view in healthy.views.items()
            }
        ),
        stds_db=select_channel(healthy.neighbor_std_db),
    )


def _reread_windows(
    extractor: FeatureExtractor, rows: Sequence[Row], sources: Sequence[Source]
) -> list[Window]:
    """Return the windows of `rows`, from one pass that stops at the last of them."""
    keys = {(row.file, row.start) for row in rows}
    files = {row.file for row in rows}
    windows = read_windows(
        [source for source in sources if str(source) in files],
        seconds=extractor.window_seconds,
        options=extractor.read_options,
    )
    matching = (w for w in windows if isinstance(w, Window) and (w.file, w.start) in keys)
    windows_by_key = {(w.file, w.start): w for w in islice(matching, len(keys))}
    for row in rows:
        if (row.file, row.start) not in windows_by_key:
            raise _create_changed_error(row)
    return [windows_by_key[row.file, row.start] for row in rows]


def _create_changed_error(row: Row) -> InputError:
    return InputError(f"{row.file} changed while it was being read; wait for the recorder")
