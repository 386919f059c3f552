"""Feature views of a window, computed with its loudest transient excluded.

Models store views without the audio, so a released view must never be redefined.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddhum.features.filterbank import convert_power_to_db, iterate_power_spectra
from oddhum.features.resolution import Resolution
from oddhum.support.types import BoolArray, FloatArray, IntArray

type Views = dict[str, FloatArray]
"""Each view in dB, shape ([window_count,] statistic_count, channel_count * band_count)."""

_TRANSIENT_SECONDS, _MAX_TRANSIENT_FRACTION = 1.0, 0.2
_RELATIVE_POWER_FLOOR = 1e-9


@dataclass(frozen=True, eq=False)
class Transient:
    """The excluded interval. Times are seconds from the window's start.

    `peaks_db` has its peak level in each band of the impacts view.
    """

    start: float
    end: float
    peak_seconds: float
    peaks_db: FloatArray


@dataclass(frozen=True, eq=False)
class Analysis:
    """The views of one channel of one window, and the measurements that they summarize."""

    views: Views
    transient: Transient
    spectrogram_db: FloatArray  # (frame_count, steady band_count)
    envelopes_db: FloatArray  # (impact band_count, short frame_count)
    modulation_prominence: FloatArray  # (rhythm band_count, bin_count)
    modulation_peaks_hz: FloatArray  # (modulation_band_count,)


@dataclass(frozen=True)
class ViewAnalyzer(Resolution):
    """Computes the views of windows of about `window_seconds`, sampled at `sample_rate` Hz."""

    def analyze(self, samples: FloatArray, lead_seconds: float = 0) -> Analysis:
        """Analyze zero-mean `samples`, which begin `lead_seconds` into the window."""
        return self.analyze_batch(samples[None], [lead_seconds])[0]

    def analyze_batch(self, signals: FloatArray, lead_seconds: Sequence[float]) -> list[Analysis]:
        """`analyze` for each row of `signals`. A row's result does not depend on the others."""
        power = self.steady_filterbank.compute_power(signals)
        short_power = self.impact_filterbank.compute_power(signals).mT.copy()
        floors = power.mean(axis=(1, 2), keepdims=True) * _RELATIVE_POWER_FLOOR + 1e-30
        spectrograms_db = convert_power_to_db(power, floors)
        envelopes_db = convert_power_to_db(short_power, floors)
        coarse_db = convert_power_to_db(self.coarse_weights @ power.mT, floors)

        excluded = self._find_transient_frames(coarse_db)
        ratio = self.steady_filterbank.fft_size // self.impact_filterbank.fft_size
        excluded_short = [slice(each.start * ratio, (each.stop + 1) * ratio) for each in excluded]
        coarse_db = _delete_frames(coarse_db, excluded)
        is_included = _create_frame_mask(excluded_short, short_power.shape[2])

        envelopes = _combine_envelopes(short_power, envelopes_db, is_included)
        prominence = self.modulation_bands.compute_prominence(envelopes)
        modulation_db = self.modulation_bands.compute_peaks_db(prominence)
        peaks_hz = self.modulation_bands.find_peaks_hz(prominence[:, :-1])

        differences = [_compute_mean_squared_difference(coarse_db, lag) for lag in (1, 4)]
        included_envelopes_db = np.where(is_included, envelopes_db, -np.inf)
        views = {
            "steady": _delete_frames(spectrograms_db.mT, excluded).mean(axis=2)[:, None],
            "peaks": _compute_top_means(coarse_db, (3, 15)),
            "flutter": convert_power_to_db(np.stack(differences, axis=1), 1e-4),
            "impacts": _compute_top_means(included_envelopes_db, (4, 20, 100)),
            "rhythm": modulation_db[..., :-1],
            "envelope": modulation_db[..., -1:],
            "tones": self._compute_tones_db(signals, excluded, floors),
        }
        transients = self._measure_transients(
            envelopes_db, excluded_short, views["impacts"][:, -1], lead_seconds
        )
        return [
            Analysis(
                select_windows(views, index),
                transient,
                spectrograms_db[index],
                envelopes_db[index],
                prominence[index, :-1],
                peaks_hz[index],
            )
            for index, transient in enumerate(transients)
        ]

    def _compute_tones_db(
        self, signals: FloatArray, excluded: Sequence[slice], floors: FloatArray
    ) -> FloatArray:
        """Return the mean log spectrum of the long frames that are centered outside `excluded`."""
        fft_size, bins = self.tone_fft_size, self.tone_bins
        frame_count = 2 * signals.shape[1] // fft_size - 1
        centers = np.arange(1, frame_count + 1) * fft_size / self.steady_filterbank.fft_size
        starts, stops = np.array([(each.start, each.stop) for each in excluded]).T[..., None, None]
        is_included = (centers < starts - 1) | (centers > stops + 2)
        weights = is_included + np.float32(1e-6)  # a snapshot may have no frame outside
        weights *= np.float32(10 / np.log(10)) / weights.sum(axis=2, keepdims=True)
        spectra_db, start = np.zeros((len(signals), 1, fft_size // 2 + 1), np.float32), 0
        for power in iterate_power_spectra(signals, fft_size):
            power += floors
            spectra_db += weights[..., start : start + power.shape[1]] @ np.log(power, out=power)
            start += power.shape[1]
        band_count = len(self.edges_hz["tones"]) - 1
        tones_db: FloatArray = spectra_db[..., bins].reshape(len(signals), 1, band_count, -1)
        return tones_db.mean(axis=3)

    def _find_transient_frames(self, levels_db: FloatArray) -> list[slice]:
        """Return the frames of each signal that most exceed its median spectrum."""
        seconds = min(_TRANSIENT_SECONDS, _MAX_TRANSIENT_FRACTION * self.window_seconds)
        width = max(round(seconds / self.steady_filterbank.hop_seconds), 1)
        median_db = np.sort(levels_db)[..., levels_db.shape[2] // 2, None]
        excess = np.maximum(levels_db - median_db, 0).mean(axis=1) ** 2
        # The taper centers the interval on a short transient, so that its edges are excluded too.
        taper = 1 + 0.25 * np.hanning(width)
        starts = [int(np.convolve(row, taper, "valid").argmax()) for row in excess]
        return [slice(start, start + width) for start in starts]

    def _measure_transients(
        self,
        envelopes_db: FloatArray,
        frames: Sequence[slice],
        typical_db: FloatArray,
        lead_seconds: Sequence[float],
    ) -> list[Transient]:
        # An interval at the end of a signal can extend one frame past it.
        width = frames[0].stop - frames[0].start
        levels_db = np.full((*typical_db.shape, width), -np.inf, np.float32)
        for source, target, each in zip(envelopes_db, levels_db, frames, strict=True):
            target[:, : source.shape[1] - each.start] = source[:, each]
        offsets = np.maximum(levels_db - typical_db[..., None], 0).sum(axis=1).argmax(axis=1)
        peaks_db = _compute_top_means(levels_db, (4,))[:, 0]
        hop_seconds = self.impact_filterbank.hop_seconds
        return [
            Transient(
                start=lead + each.start * hop_seconds,
                end=lead + (each.stop + 1) * hop_seconds,
                peak_seconds=lead + (each.start + offset + 1) * hop_seconds,
                peaks_db=row_db,
            )
            for lead, each, offset, row_db in zip(
                lead_seconds, frames, offsets.tolist(), peaks_db, strict=True
            )
        ]


def join_channels(analyses: Sequence[Analysis]) -> tuple[Views, Transient]:
    """Return the channels' views side by side, and a transient timed by the loudest channel."""
    if len(analyses) == 1:
        return analyses[0].views, analyses[0].transient
    views = {
        name: np.hstack([analysis.views[name] for analysis in analyses])
        for name in analyses[0].views
    }
    transients = [analysis.transient for analysis in analyses]
    loudest = max(transients, key=lambda transient: transient.peaks_db.max())
    return views, replace(loudest, peaks_db=np.hstack([each.peaks_db for each in transients]))


def stack_views(windows: Sequence[Views]) -> Views:
    """Stack the views of several windows along a new first axis."""
    return {name: np.array([views[name] for views in windows]) for name in windows[0]}


def select_windows(views: Views, selection: int | IntArray | BoolArray) -> Views:
    """Index stacked views along their first axis."""
    return {name: view[selection] for name, view in views.items()}


def _delete_frames(levels: FloatArray, frames: Sequence[slice]) -> FloatArray:
    """Remove an equally long interval from each signal of (signals, bands, frames) levels."""
    included = np.empty_like(levels[..., frames[0].stop - frames[0].start :])
    for source, target, each in zip(levels, included, frames, strict=True):
        np.concatenate([source[:, : each.start], source[:, each.stop :]], axis=1, out=target)
    return included


def _create_frame_mask(excluded: Sequence[slice], frame_count: int) -> BoolArray:
    """Return whether each frame is outside its signal's interval, shape (signals, 1, frames)."""
    is_included = np.ones((len(excluded), 1, frame_count), bool)
    for index, frames in enumerate(excluded):
        is_included[index, 0, frames] = False
    return is_included


def _combine_envelopes(
    power: FloatArray, levels_db: FloatArray, is_included: BoolArray
) -> FloatArray:
    """Return the envelope of each pair of bands, then that of all bands.

    They have zero mean, and are zero outside `is_included`.
    """
    mask = is_included.astype(np.float32)
    weights = (mask / mask.sum(axis=2, keepdims=True)).mT
    # Each band counts equally in the broadband envelope, whatever its level.
    broadband = 10 ** ((levels_db @ weights).mT / -20) @ np.sqrt(power)
    envelopes = np.concatenate([levels_db[:, ::2] + levels_db[:, 1::2], broadband], axis=1)
    envelopes -= envelopes @ weights
    envelopes *= mask
    return envelopes


def _compute_top_means(levels: FloatArray, counts: tuple[int, ...]) -> FloatArray:
    """Return the mean of each band's highest finite levels, shape (signals, len(counts), bands)."""
    max_count = min(max(counts), levels.shape[2])
    ordered = np.sort(np.partition(levels, -max_count)[..., -max_count:])
    is_finite = ordered > -np.inf
    is_top = np.arange(max_count, 0, -1) <= np.array(counts)[:, None]
    selection = is_top.astype(np.float32)
    means: FloatArray = selection @ np.where(is_finite, ordered, 0).mT / (selection @ is_finite.mT)
    return means


def _compute_mean_squared_difference(levels: FloatArray, lag: int) -> FloatArray:
    differences = levels[..., lag:] - levels[..., :-lag]
    means: FloatArray = np.vecdot(differences, differences) / differences.shape[2]
    return means
