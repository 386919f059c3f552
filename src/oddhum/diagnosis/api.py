"""`diagnose`: from recordings to named bearing defects."""

import os
from collections.abc import Sequence
from dataclasses import replace

from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import open_recording
from oddhum.audio.sources import Audio, Source, find_sources
from oddhum.diagnosis.envelope import ChannelSpectra, compute_channel_spectra
from oddhum.diagnosis.matching import DefectMatch, estimate_shaft_hz, match_defects, rank_match
from oddhum.diagnosis.result import Diagnosis
from oddhum.features.kinematics import BearingGeometry, Kinematics, format_hz, parse_bearing
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.text import format_count
lazy from oddhum.diagnosis.plot import validate_plot_path, write_plot


def diagnose(
    audio: Audio,
    *,
    shaft_rpm: float,
    bearing: str | Sequence[float] | BearingGeometry,
    sample_rate: int | None = None,
    channel: str | int = 0,
    plot: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Diagnosis]:
    """Find localized bearing defects by envelope analysis.

    Args:
        audio: Files, directories or arrays, recorded at a constant speed.
        shaft_rpm: The shaft speed, to within 2%.
        bearing: Ball count, ball diameter, pitch diameter and, optionally, the contact angle in
            degrees; as a sequence or comma-separated text.
        sample_rate: In Hz, for inputs that state none.
        channel: An index, a comma-separated list, `all`, or a name with `*` wildcards.
        plot: A PNG, SVG or PDF file for the envelope spectra.
        progress: Wraps the iteration over the recordings.

    Returns:
        One diagnosis per recording, in order. That of an invalid recording has `error` set.

    Raises:
        InputError: A parameter is invalid, or there are no recordings.
    """
    kinematics = Kinematics(shaft_rpm, parse_bearing(bearing))
    options = ReadOptions(str(channel), sample_rate)
    sources = find_sources(audio, sample_rate)
    if plot is not None:
        validate_plot_path(plot)
    results = map_in_threads(lambda source: _diagnose_source(source, options, kinematics), sources)
    diagnoses = list(progress(results, "Diagnosing", len(sources)))
    if plot is not None:
        write_plot(plot, diagnoses, kinematics)
    return diagnoses


def _diagnose_source(source: Source, options: ReadOptions, kinematics: Kinematics) -> Diagnosis:
    try:
        with open_recording(source, options) as recording:
            spectra = compute_channel_spectra(
                recording.iterate_blocks(), recording.sample_rate, kinematics
            )
    except InputError as error:
        return Diagnosis(str(source), error=str(error))

    shaft_hz = estimate_shaft_hz(spectra.values(), kinematics.shaft_hz)
    index, match = _select_channel(spectra, kinematics, shaft_hz)
    envelope = match.envelope if match else spectra[index].envelopes[0]
    diagnosis = Diagnosis(
        file=str(source),
        reason=_describe_match(match),
        channel=recording.channel_names[index],
        shaft_rpm=60 * shaft_hz,
        band_low_hz=envelope.low_hz,
        band_high_hz=envelope.high_hz,
        envelope_spectrum=envelope.spectrum,
    )
    if match is None or match.has_other_source:
        return diagnosis
    expected_hz = replace(kinematics, shaft_rpm=60 * shaft_hz).compute_defect_frequencies_hz()
    return replace(
        diagnosis,
        defect=match.defect,
        frequency_hz=match.frequency_hz,
        expected_hz=expected_hz[match.defect],
        lines=match.lines,
    )


def _select_channel(
    spectra: dict[int, ChannelSpectra], kinematics: Kinematics, shaft_hz: float
) -> tuple[int, DefectMatch | None]:
    """Return the best match with its channel's index, or the first channel and None."""
    matches = [
        (index, match)
        for index, channel in spectra.items()
        for match in match_defects(channel.envelopes, kinematics, shaft_hz)
    ]
    return max(matches, key=lambda pair: rank_match(pair[1])) if matches else (min(spectra), None)


def _describe_match(match: DefectMatch | None) -> str:
    if match is None:
        return "no harmonic series at BPFO, BPFI, 2×BSF or FTF"
    symbol, frequency = match.defect.symbol, format_hz(match.frequency_hz)
    if match.has_other_source:
        return (
            f"the lines near {symbol} ({frequency}) are also harmonics of the shaft or of a slower "
            "source"
        )
    sideband_count = sum(line.sideband != 0 for line in match.lines)
    evidence = format_count(len(match.lines) - sideband_count, "harmonic")
    if sideband_count:
        evidence += f" and {format_count(sideband_count, 'sideband')}"
    prominence_db = max(line.prominence_db for line in match.lines)
    return (
        f"{match.defect.display_name} ({symbol}, {frequency}): {evidence}, "
        f"up to {prominence_db:.0f} dB above the noise floor"
    )
