"""Matching of defect harmonics and sidebands to the lines of envelope spectra."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from oddhum.diagnosis.envelope import HARMONIC_COUNT, BandEnvelope, ChannelSpectra
from oddhum.diagnosis.spectrum import PADDING_FACTOR, Spectrum
from oddhum.features.kinematics import SLIP_TOLERANCE, Defect, Kinematics

_LINE_P_VALUE = 1e-3
# Long averages make negligible lines significant, so a line is also 2 dB above the floor.
_MIN_LINE_RATIO = 1.6
_HARMONICS = np.arange(1, HARMONIC_COUNT + 1)
_SIDEBANDS = np.array([0, -2, -1, 1, 2])
_MIN_LINE_COUNT, _MIN_BALL_SIDEBAND_COUNT = 3, 2
# The BPFO of an 8-ball bearing is near the third harmonic, and would bias the speed estimate.
_SHAFT_HARMONICS = np.array([1, 2])
_SYNCHRONOUS_TOLERANCE = 0.005


@dataclass(frozen=True)
class SpectralLine:
    """A line of the envelope spectrum at `harmonic` × defect + `sideband` × modulation frequency.

    `prominence_db` is its height above the noise floor.
    """

    harmonic: int
    sideband: int
    frequency_hz: float
    prominence_db: float


@dataclass(frozen=True, eq=False)
class DefectMatch:
    """The significant lines of one defect in one band.

    `score` ranks matches. `has_other_source` is set if the lines are harmonics of the shaft or of a
    slower periodic source, and so are no evidence of the defect.
    """

    defect: Defect
    frequency_hz: float
    lines: tuple[SpectralLine, ...]
    envelope: BandEnvelope
    score: float
    has_other_source: bool = False


def estimate_shaft_hz(channels: Iterable[ChannelSpectra], stated_hz: float) -> float:
    """Measure the shaft frequency near `stated_hz`, or return that if no harmonic is visible."""
    candidates_hz = stated_hz * (1 + SLIP_TOLERANCE * np.linspace(-1, 1, 81))
    scores = np.zeros_like(candidates_hz)
    for spectrum in [*(channel.vibration, channel.envelopes[0].spectrum) for channel in channels]:
        # A cubic spline of the logarithm locates a peak between bins.
        log_ratios = np.log(
            np.maximum(spectrum.power_ratios, 1) / _compute_line_threshold(spectrum)
        )
        indices = np.outer(candidates_hz, _SHAFT_HARMONICS) / spectrum.bin_hz
        scores += ndimage.map_coordinates(log_ratios, indices[None]).clip(0).sum(axis=1)
    return float(candidates_hz[scores.argmax()]) if scores.any() else stated_hz


def match_defects(
    envelopes: Iterable[BandEnvelope], kinematics: Kinematics, shaft_hz: float
) -> list[DefectMatch]:
    """Return the matches of every defect in every band.

    Args:
        envelopes: The envelope spectra of one channel.
        kinematics: The stated shaft speed and the bearing.
        shaft_hz: The measured shaft frequency.
    """
    expected_hz = kinematics.compute_defect_frequencies_hz()
    speed_ratio = shaft_hz / kinematics.shaft_hz
    # A defect that moves through the load zone is modulated at the rate of that movement.
    modulation_hz = {
        Defect.INNER_RACE: shaft_hz,
        Defect.BALL: speed_ratio * expected_hz[Defect.CAGE],
    }
    # The search covers both speeds, in case mains hum was mistaken for a shaft harmonic.
    low, high = min(speed_ratio, 1) - SLIP_TOLERANCE, max(speed_ratio, 1) + SLIP_TOLERANCE
    matches = [
        match
        for envelope in envelopes
        for defect, hz in expected_hz.items()
        if (
            match := _match_defect(envelope, defect, low * hz, high * hz, modulation_hz.get(defect))
        )
    ]
    # Where another source explains a series of lines, it also explains its weaker copies.
    explained = [match for match in matches if _is_harmonic_of_other_source(match, shaft_hz)]
    return [
        replace(
            match,
            has_other_source=any(
                other.score >= match.score
                and abs(other.frequency_hz - match.frequency_hz) < match.envelope.spectrum.bin_hz
                for other in explained
            ),
        )
        for match in matches
    ]


def _match_defect(
    envelope: BandEnvelope,
    defect: Defect,
    low_hz: float,
    high_hz: float,
    modulation_hz: float | None,
) -> DefectMatch | None:
    """Find the fundamental from `low_hz` to `high_hz` whose harmonics are the most prominent."""
    spectrum = envelope.spectrum
    step_count = math.ceil(2 * HARMONIC_COUNT * (high_hz - low_hz) / spectrum.bin_hz)
    candidates_hz = np.linspace(low_hz, high_hz, step_count + 1)
    scores = np.log1p(spectrum.get_ratios_at(np.outer(candidates_hz, _HARMONICS))).sum(axis=1)
    frequency_hz = float(candidates_hz[scores == scores.max()].mean())

    sidebands = _SIDEBANDS if modulation_hz else _SIDEBANDS[:1]
    lines_hz = _HARMONICS[:, None] * frequency_hz + sidebands * (modulation_hz or 0)
    ratios = spectrum.get_ratios_at(lines_hz)
    is_line = ratios > _compute_line_threshold(spectrum)
    is_line &= is_line[:, :1].copy()  # a sideband counts only beside its harmonic
    if not is_line[:2, 0].all() or is_line.sum() < _MIN_LINE_COUNT:
        return None
    # A defective ball always moves through the load zone, so an unmodulated series near 2×BSF has
    # another cause.
    if defect is Defect.BALL and is_line[:, 1:].sum() < _MIN_BALL_SIDEBAND_COUNT:
        return None
    lines = [
        SpectralLine(
            harmonic=int(_HARMONICS[row]),
            sideband=int(sidebands[column]),
            frequency_hz=float(lines_hz[row, column]),
            prominence_db=10 * math.log10(ratios[row, column]),
        )
        for row, column in np.argwhere(is_line)
    ]
    score = sum(line.prominence_db for line in lines)
    return DefectMatch(defect, frequency_hz, tuple(lines), envelope, score)


def _is_harmonic_of_other_source(match: DefectMatch, shaft_hz: float) -> bool:
    """Return whether the shaft, or any slower periodic source, explains the matched lines."""
    shaft_order = match.frequency_hz / shaft_hz
    is_synchronous = abs(shaft_order - round(shaft_order)) < _SYNCHRONOUS_TOLERANCE * shaft_order
    if is_synchronous and match.defect is not Defect.BALL:  # the shaft has no FTF sidebands
        return True
    # A source at 1/divisor of the frequency also has lines between the matched harmonics.
    spectrum = match.envelope.spectrum
    excess = np.median(spectrum.get_ratios_at(match.frequency_hz * _HARMONICS[:3])) - 1
    min_spacing_hz = max(shaft_hz / 8, 3 * PADDING_FACTOR * spectrum.bin_hz)
    # A ball that strikes one race harder than the other has lines at BSF, which is divisor 2.
    min_divisor = 3 if match.defect is Defect.BALL else 2
    for divisor in range(min_divisor, int(match.frequency_hz / min_spacing_hz) + 1):
        steps = np.arange(1, 3 * divisor)
        between_hz = match.frequency_hz * steps[steps % divisor > 0] / divisor
        if np.median(spectrum.get_ratios_at(between_hz)) - 1 > excess / 4:
            return True
    return False


def _compute_line_threshold(spectrum: Spectrum) -> float:
    return max(spectrum.compute_threshold(_LINE_P_VALUE), _MIN_LINE_RATIO)


def rank_match(match: DefectMatch) -> tuple[bool, bool, float]:
    """Return a sort key, higher for better evidence. Other defects also cause FTF lines."""
    return not match.has_other_source, match.defect is not Defect.CAGE, match.score
