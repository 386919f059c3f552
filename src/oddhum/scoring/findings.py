"""Per-view deviations from the nearest healthy windows, and their description."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oddhum.features.extractor import FeatureExtractor
from oddhum.features.kinematics import Kinematics
from oddhum.features.types import WindowMeasurements
from oddhum.features.views import Views
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import FloatArray

_MIN_GAIN_DB = 2.0
_MAX_TONE_BAND_COUNT, _TONE_WIDTH_DB = 3, 6.0
_MIN_MODULATION_DB, _MAX_HARMONIC = 2.0, 10
_MIN_Z_SCORE, _CLEAR_Z_SCORE = 3.0, 6.0
_MIN_RELATIVE_STRENGTH, _MAX_FINDING_COUNT = 0.5, 3


@dataclass(frozen=True)
class Finding:
    """One deviation of a window from its nearest healthy windows.

    Attributes:
        strength: Its z-score among healthy windows.
        low_hz, high_hz: The frequency range in which it lies.
        channel_index: Its channel, among the model's channels.
        identifies_part: Whether it is a frequency that points to a part, such as a bearing.
    """

    view: str
    text: str
    strength: float
    low_hz: float
    high_hz: float
    channel_index: int = 0
    identifies_part: bool = False


def compute_findings(
    measurements: WindowMeasurements,
    healthy: ReferenceSet,
    extractor: FeatureExtractor,
    kinematics: Kinematics | None = None,
) -> list[Finding]:
    """Return between one and three findings, strongest first."""
    views, names = measurements.features.views, extractor.channel_names
    neighbors = healthy.find_nearest_indices(views)
    changes_db: Views = {
        name: views[name] - view[neighbors].mean(axis=0) for name, view in healthy.views.items()
    }

    def find_deviations(gain_db: float) -> list[Finding]:
        findings = []
        for index, channel_name in enumerate(names):
            comparison = _ChannelComparison(
                _select_channel(changes_db, index, len(names)),
                _select_channel(healthy.neighbor_std_db, index, len(names)),
                extractor,
                kinematics,
            )
            suffix = f" on channel {channel_name}" if len(names) > 1 else ""
            findings += [
                replace(finding, text=finding.text + suffix, channel_index=index)
                for finding in comparison.iterate_findings(
                    gain_db, measurements.modulation_peaks_hz[index]
                )
            ]
        return sorted(findings, key=lambda finding: -finding.strength)

    gain_db = float(np.median(changes_db["steady"]))
    if abs(gain_db) >= _MIN_GAIN_DB and find_deviations(gain_db)[0].strength < _CLEAR_Z_SCORE:
        direction, edges_hz = "louder" if gain_db > 0 else "quieter", extractor.analyzer.edges_hz
        text = f"all bands {gain_db:+.0f} dB: the machine is {direction}, or the gain has changed"
        return [Finding("steady", text, np.inf, *edges_hz["steady"][[0, -1]])]
    findings = find_deviations(0.0)
    min_strength = max(_MIN_Z_SCORE, _MIN_RELATIVE_STRENGTH * findings[0].strength)
    # A frequency that identifies the part is reported even beside a far larger level change.
    selected = [
        each for each in findings if each.identifies_part and each.strength >= _CLEAR_Z_SCORE
    ]
    selected += [
        each for each in findings if each.strength >= min_strength and each not in selected
    ]
    return [each for each in findings if each in selected[:_MAX_FINDING_COUNT]] or findings[:1]


def format_frequency_range(low_hz: float, high_hz: float) -> str:
    """Return the range, rounded outward."""
    if high_hz >= 1000:
        return f"{low_hz // 100 / 10:.1f}–{-(-high_hz // 100) / 10:.1f} kHz"
    step = 10 if high_hz > 100 else 1
    return f"{low_hz // step * step:.0f}–{-(-high_hz // step) * step:.0f} Hz"


def _select_channel(views: Views, index: int, channel_count: int) -> Views:
    return {name: np.hsplit(view, channel_count)[index] for name, view in views.items()}


@dataclass(frozen=True)
class _ChannelComparison:
    """One channel's difference from its neighbors, and the healthy standard deviation of that."""

    changes_db: Views
    stds_db: Views
    extractor: FeatureExtractor
    kinematics: Kinematics | None

    def iterate_findings(self, gain_db: float, peaks_hz: FloatArray) -> Iterator[Finding]:
        """Yield the strongest deviation in each view, after subtracting `gain_db`."""
        steady_db, edges_hz = self.changes_db["steady"][0], self.extractor.analyzer.edges_hz
        yield self._find_band("steady", "steady level", steady_db - gain_db, 0)
        # Peaks rise with the steady level; only the remainder is evidence of impacts.
        starts = np.searchsorted(edges_hz["steady"], edges_hz["impacts"][:-1])
        floor_db = np.add.reduceat(steady_db, starts) / np.diff(starts, append=len(steady_db))
        impacts_db = self.changes_db["impacts"][:2].mean(axis=0)
        impacts_db -= np.clip(floor_db, np.minimum(impacts_db, 0), np.maximum(impacts_db, 0))
        yield self._find_band("impacts", "impacts", impacts_db, 1)
        yield self._find_band("flutter", "flutter", self.changes_db["flutter"][1], 1)
        yield from self._find_modulation(peaks_hz)
        if "tones" in self.changes_db:  # format 1 has none
            yield from self._find_tone(gain_db)

    def _name_frequency(self, hz: float, resolution_hz: float) -> str | None:
        return self.kinematics.describe_frequency(hz, resolution_hz) if self.kinematics else None

    def _find_tone(self, gain_db: float) -> Iterator[Finding]:
        """Describe a rise that is too narrow for the steady view, or that has a name."""
        finding = self._find_band(
            "tones", "", self.changes_db["tones"][0].clip(gain_db) - gain_db, 0
        )
        edges_hz = self.extractor.analyzer.edges_hz["tones"]
        start, stop = np.searchsorted(edges_hz, [finding.low_hz, finding.high_hz])
        changes_db, band_hz = self.changes_db["tones"][0, start:stop], edges_hz[1] - edges_hz[0]
        size_db, hz = changes_db.max(), edges_hz[start + changes_db.argmax()] + band_hz / 2
        # The window function's skirts widen a strong tone, so its width is measured near its top.
        is_narrow = np.sum(changes_db > size_db - _TONE_WIDTH_DB) <= _MAX_TONE_BAND_COUNT
        if is_narrow and finding.strength >= _CLEAR_Z_SCORE:
            name = self._name_frequency(hz, band_hz)
            text = f"tone {size_db:+.0f} dB at {name or f'{hz:.0f} Hz'}"
            yield replace(finding, view="steady", text=text, identifies_part=name is not None)

    def _find_band(self, view: str, label: str, change_db: FloatArray, statistic: int) -> Finding:
        """Describe the bands around the most deviant one that keep half of its change."""
        z_scores = np.abs(change_db) / self.stds_db[view][statistic]
        peak = int(z_scores.argmax())
        outside = np.flatnonzero(np.sign(change_db[peak]) * change_db < abs(change_db[peak]) / 2)
        low = outside[outside < peak].max(initial=-1) + 1
        high = outside[outside > peak].min(initial=len(change_db))
        low_hz, high_hz = self.extractor.analyzer.edges_hz[view][[low, high]]
        size_db = float(change_db[low:high].mean())
        amount = f"{size_db:+.0f}" if abs(size_db) >= 2 else f"{size_db:+.1f}"
        text = f"{label} {amount} dB at {format_frequency_range(low_hz, high_hz)}"
        return Finding(view, text, float(z_scores[peak]), low_hz, high_hz)

    def _find_modulation(self, peaks_hz: FloatArray) -> Iterator[Finding]:
        """Describe a peak of the modulation spectrum that has appeared or weakened."""
        magnitudes_db = np.abs(self.changes_db["rhythm"])
        z_scores = (magnitudes_db >= _MIN_MODULATION_DB) * magnitudes_db / self.stds_db["rhythm"]
        if not z_scores.any():
            return
        peak, band = np.unravel_index(z_scores.argmax(), z_scores.shape)
        change_db = self.changes_db["rhythm"][:, band]
        if change_db[peak] < 0:
            text = f"the rhythm near {peaks_hz[peak]:.3g} Hz is weaker"
        else:
            # An impact train has harmonics that often exceed its fundamental.
            is_clear = change_db >= max(_MIN_MODULATION_DB, 0.4 * change_db[peak])
            ratios = peaks_hz[peak] / peaks_hz
            is_subharmonic = np.abs(ratios - ratios.round()) < np.minimum(0.03 * ratios, 0.15)
            is_subharmonic &= ratios < _MAX_HARMONIC + 0.5
            orders = np.where(is_clear & is_subharmonic, ratios.round(), 0)
            hz = float(peaks_hz[np.argmax(np.where(orders == orders.max(), change_db, 0))])
            name = self._name_frequency(hz, 1 / self.extractor.window_seconds)
            text = f"new rhythm at {name or f'{hz:.{0 if hz >= 9.95 else 1}f} Hz'}"
        low_hz, high_hz = self.extractor.analyzer.edges_hz["rhythm"][[band, band + 1]]
        strength = float(z_scores[peak, band])
        yield Finding("rhythm", text, strength, low_hz, high_hz, identifies_part=True)
