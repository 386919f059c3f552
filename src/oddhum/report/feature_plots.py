"""Charts of one window's spectrum, impacts and modulation against the healthy range."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, StrMethodFormatter

from oddhum.features.views import ViewAnalyzer
from oddhum.plotting.style import (
    BLUE,
    GRAY,
    ORANGE,
    SKY,
    VERMILION,
    convert_hz_to_band_index,
    set_frequency_ticks,
)
from oddhum.report.charts import EncodedImage, add_legend_above, create_report_figure, encode_figure
from oddhum.report.window_details import WindowDetails
from oddhum.scoring.findings import Finding, format_frequency_range
from oddhum.support.types import FloatArray

_HEALTHY_QUANTILES = 0.01, 0.99
_HEALTHY_STD_COUNT = 2
_MAX_ENVELOPE_POINT_COUNT = 700
_MIN_SPECTRUM_BAND_COUNT = 64
_MAX_LABELED_PEAK_COUNT, _MIN_LABELED_PEAK_DB = 3, 1.5
_TICK_STEPS = (1, 2, 5, 10)
_WINDOW_LABEL, _HEALTHY_LABEL = "this window", "healthy range"


def draw_spectrum(details: WindowDetails, analyzer: ViewAnalyzer) -> EncodedImage:
    """Draw the mean spectrum, and its difference from the nearest healthy windows."""
    view = _select_spectrum_view(details, analyzer)
    centers_hz = (analyzer.edges_hz[view][:-1] + analyzer.edges_hz[view][1:]) / 2
    healthy_range_db = _compute_healthy_range(details.healthy_views[view][:, 0])
    healthy_change_db = _HEALTHY_STD_COUNT * details.stds_db[view][0]
    with create_report_figure() as figure:
        level_axes, change_axes = figure.subplots(
            2, height_ratios=(3, 2), gridspec_kw={"hspace": 0.12}
        )
        _draw_bands(level_axes, details.analysis.views[view][0], *healthy_range_db)
        _draw_bands(change_axes, details.changes_db[view][0], -healthy_change_db, healthy_change_db)
        change_axes.axhline(0, color=GRAY, linewidth=0.5)
        for axes in level_axes, change_axes:
            _mark_findings(axes, details.get_findings("steady"), centers_hz)
        level_axes.set(xticks=[], ylabel="level (dB)")
        change_axes.set(xlabel="frequency (Hz)", ylabel="change (dB)")
        set_frequency_ticks(change_axes.xaxis, centers_hz)
        add_legend_above(level_axes)
        return encode_figure(figure, "svg")


def draw_impacts(details: WindowDetails, analyzer: ViewAnalyzer) -> EncodedImage:
    """Draw each band's peak level, and the envelope of the most deviant band."""
    filterbank = analyzer.impact_filterbank
    low_db, high_db = _compute_healthy_range(details.healthy_views["impacts"][:, 0])
    band = _find_most_deviant_band(details, analyzer, "impacts")
    with create_report_figure() as figure:
        peak_axes, envelope_axes = figure.subplots(2, gridspec_kw={"hspace": 0.85})
        _draw_bands(peak_axes, details.analysis.views["impacts"][0], low_db, high_db)
        _mark_findings(peak_axes, details.get_findings("impacts"), filterbank.centers_hz)
        peak_axes.set(xlabel="frequency (Hz)", ylabel="peak (dB)")
        set_frequency_ticks(peak_axes.xaxis, filterbank.centers_hz)
        add_legend_above(peak_axes)

        envelope_axes.axhline(
            high_db[band], color=BLUE, linestyle="--", label="highest healthy peak"
        )
        _draw_envelope(envelope_axes, details, band, filterbank.hop_seconds)
        add_legend_above(envelope_axes)
        _label_band(envelope_axes, analyzer.edges_hz["impacts"], band)
        return encode_figure(figure, "svg")


def draw_modulation(details: WindowDetails, analyzer: ViewAnalyzer) -> EncodedImage:
    """Draw the modulation spectrum of the most deviant band."""
    modulation_bands = analyzer.modulation_bands
    band = _find_most_deviant_band(details, analyzer, "rhythm")
    peaks_hz = modulation_bands.find_peaks_hz(details.analysis.modulation_prominence[[band]])
    heights_db = details.analysis.views["rhythm"][:, band]
    _, high_db = _compute_healthy_range(details.healthy_views["rhythm"][:, :, band])
    edges_hz = (modulation_bands.edges - 0.5) * modulation_bands.bin_frequencies_hz[1]
    with create_report_figure() as figure:
        axes = figure.subplots()
        axes.vlines(peaks_hz, 0, heights_db, color=VERMILION, linewidth=0.9, label=_WINDOW_LABEL)
        axes.stairs(high_db, edges_hz, fill=True, color=SKY, alpha=0.4, label=_HEALTHY_LABEL)
        for index in _select_peak_indices(heights_db - high_db):
            _label_peak(axes, peaks_hz[index], heights_db[index])
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.minorticks_off()
        axes.locator_params(axis="y", nbins=5, steps=_TICK_STEPS)
        axes.set(
            xlim=edges_hz[[0, -1]],
            ylim=(0, 1.25 * np.max([heights_db, high_db], initial=5)),
            xlabel="modulation frequency (Hz)",
            ylabel="prominence (dB)",
        )
        _label_band(axes, analyzer.edges_hz["rhythm"], band)
        add_legend_above(axes)
        return encode_figure(figure, "svg")


def _select_spectrum_view(details: WindowDetails, analyzer: ViewAnalyzer) -> str:
    """Use the finer `tones` view for a short snapshot, or a finding that only it resolves."""
    edges_hz = analyzer.edges_hz["steady"]
    needs_resolution = len(edges_hz) < _MIN_SPECTRUM_BAND_COUNT or any(
        finding.low_hz not in edges_hz for finding in details.get_findings("steady")
    )
    return "tones" if needs_resolution and "tones" in details.healthy_views else "steady"


def _compute_healthy_range(healthy_db: FloatArray) -> tuple[FloatArray, FloatArray]:
    low_db, high_db = np.quantile(healthy_db, _HEALTHY_QUANTILES, axis=0)
    return low_db, high_db


def _find_most_deviant_band(details: WindowDetails, analyzer: ViewAnalyzer, view: str) -> int:
    """Return the band of `view` with the highest z-score, within the range of its finding."""
    z_scores = np.abs(details.changes_db[view] / details.stds_db[view]).max(axis=0)
    edges_hz = analyzer.edges_hz[view]
    for finding in details.get_findings(view):
        z_scores[(edges_hz[1:] <= finding.low_hz) | (edges_hz[:-1] >= finding.high_hz)] = 0
    return int(z_scores.argmax())


def _select_peak_indices(excess_db: FloatArray) -> list[int]:
    """Return the modulation bands farthest above the healthy range, without adjacent ones."""
    indices: list[int] = []
    for index in np.argsort(-excess_db):
        is_separated = all(abs(index - other) > 2 for other in indices)
        if is_separated and excess_db[index] > _MIN_LABELED_PEAK_DB:
            indices.append(index)
    return indices[:_MAX_LABELED_PEAK_COUNT]


def _draw_bands(axes: Axes, levels_db: FloatArray, low_db: FloatArray, high_db: FloatArray) -> None:
    indices = np.arange(len(levels_db))
    axes.plot(indices, levels_db, color=VERMILION, label=_WINDOW_LABEL)
    axes.fill_between(
        indices, low_db, high_db, color=SKY, alpha=0.4, linewidth=0, label=_HEALTHY_LABEL
    )
    axes.set_xlim(0, indices[-1])
    axes.locator_params(axis="y", nbins=4, steps=_TICK_STEPS)


def _draw_envelope(axes: Axes, details: WindowDetails, band: int, hop_seconds: float) -> None:
    """Draw one band's peak-hold envelope, and shade the interval that the features exclude."""
    row, transient = details.row, details.analysis.transient
    envelope_db = details.analysis.envelopes_db[band]
    starts = np.arange(0, len(envelope_db), -(-len(envelope_db) // _MAX_ENVELOPE_POINT_COUNT))
    seconds = row.start + details.lead_seconds + (starts + 1) * hop_seconds
    excluded_seconds = row.start + transient.start, row.start + transient.end
    axes.axvspan(*excluded_seconds, color=GRAY, alpha=0.2, linewidth=0)
    axes.plot(seconds, np.maximum.reduceat(envelope_db, starts), color=VERMILION, linewidth=0.6)
    axes.set(xlim=(row.start, row.end), xlabel="time (s)", ylabel="level (dB)")
    axes.locator_params(axis="x", nbins=6)
    axes.locator_params(axis="y", nbins=3, steps=_TICK_STEPS)
    axes.margins(y=0.1)


def _mark_findings(axes: Axes, findings: Sequence[Finding], centers_hz: FloatArray) -> None:
    for index, finding in enumerate(findings):
        low, high = convert_hz_to_band_index([finding.low_hz, finding.high_hz], centers_hz)
        label = "" if index else "reason"
        axes.axvspan(low, high, color=ORANGE, alpha=0.2, linewidth=0, zorder=0, label=label)


def _label_peak(axes: Axes, hz: float, height_db: float) -> None:
    axes.plot(hz, height_db, "o", color=VERMILION, markersize=4)
    axes.annotate(
        f"{hz:.1f}",
        (hz, height_db),
        (0, 5),
        textcoords="offset points",
        rotation=90,
        ha="center",
        va="bottom",
    )


def _label_band(axes: Axes, edges_hz: FloatArray, band: int) -> None:
    frequency_range = format_frequency_range(edges_hz[band], edges_hz[band + 1])
    axes.set_title(f"at {frequency_range}", loc="right", pad=4, color=GRAY)
