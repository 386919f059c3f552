"""Time-frequency maps of one window: measured, denoised, and the reconstruction error."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from oddhum.features.filterbank import Filterbank
from oddhum.features.views import ViewAnalyzer
from oddhum.model.model import Model
from oddhum.plotting.style import LEVEL_COLORMAP, convert_hz_to_band_index, draw_spectrogram
from oddhum.report.charts import EncodedImage, create_report_figure, encode_figure
from oddhum.report.window_details import WindowDetails
from oddhum.support.types import FloatArray

_DIVERGING_COLORMAP = "RdBu_r"
_OUTLINE_MARGIN_FRACTION = 0.01


def draw_marked_spectrogram(details: WindowDetails, analyzer: ViewAnalyzer) -> EncodedImage:
    """Draw the spectrogram, with an outline around each finding and any notable transient."""
    filterbank, levels_db = analyzer.steady_filterbank, details.analysis.spectrogram_db.T
    margin = _OUTLINE_MARGIN_FRACTION * filterbank.count
    bottom, top = margin - 0.5, filterbank.count - 0.5 - margin
    with create_report_figure() as figure:
        axes = figure.subplots()
        _draw_map(axes, details, levels_db, filterbank, _compute_range_db(levels_db))
        left, right = axes.get_xlim()
        width = right - left
        for index, finding in enumerate(details.findings):
            edges = (
                convert_hz_to_band_index(
                    [finding.low_hz, finding.high_hz], analyzer.edges_hz["steady"]
                )
                - 0.5
            )
            # The outline lies outside the range, so that it does not hide a narrow one.
            low, high = np.clip(edges + np.array([-margin, margin]), bottom, top)
            _draw_outline(axes, (left + 0.006 * width, right - 0.006 * width), (low, high), "-")
            _label_outline(axes, finding.view, left + (0.14 + 0.26 * index) * width, high + margin)
        if details.scored.transient_db:
            transient = details.analysis.transient
            start, end = details.row.start + transient.start, details.row.start + transient.end
            _draw_outline(axes, (start, end), (bottom, top), "--")
            _label_outline(axes, "transient", (start + end) / 2, top + margin)
        return encode_figure(figure, "jpeg")


def draw_diagnostic_maps(details: WindowDetails, model: Model) -> dict[str, EncodedImage]:
    """Draw the detector's maps, if any: a denoiser's `kept` and `removed`, a network's `errors`."""
    features, extractor = details.measurements.features, model.extractor
    images = {}
    for name, channels_db in model.detector.compute_diagnostic_maps(features).items():
        values_db = np.vsplit(channels_db, len(extractor.channel_names))[details.channel_index]
        colormap = LEVEL_COLORMAP
        if name == "kept":
            range_db = _compute_range_db(np.asarray(features.spectrogram))
        elif name == "removed":
            limit_db = float(np.quantile(np.abs(values_db), 0.999))
            range_db, colormap = (-limit_db, limit_db), _DIVERGING_COLORMAP
        else:
            range_db = float(np.median(values_db)), float(values_db.max())
        with create_report_figure() as figure:
            _draw_map(
                figure.subplots(), details, values_db, extractor.mel_filterbank, range_db, colormap
            )
            images[name] = encode_figure(figure, "jpeg")
    return images


def _draw_map(
    axes: Axes,
    details: WindowDetails,
    values_db: FloatArray,
    filterbank: Filterbank,
    range_db: tuple[float, float],
    colormap: str = LEVEL_COLORMAP,
) -> None:
    """Draw `values_db` of shape (band_count, frame_count) against file time, with a color bar."""
    row = details.row
    start_seconds = row.start + details.lead_seconds
    seconds = values_db.shape[1] * filterbank.hop_seconds
    image = draw_spectrogram(
        axes,
        values_db,
        centers_hz=filterbank.centers_hz,
        seconds=seconds,
        range_db=range_db,
        start_seconds=start_seconds,
    )
    image.set_cmap(colormap)
    axes.set_xlim(row.start, min(row.end, start_seconds + seconds))
    axes.locator_params(axis="x", nbins=5)
    axes.figure.subplots_adjust(left=0.155, right=0.88)
    colorbar = axes.figure.colorbar(image, cax=axes.inset_axes((1.025, 0, 0.03, 1)))
    colorbar.ax.set_title("dB", loc="left")
    colorbar.ax.locator_params(axis="y", nbins=5, integer=True)
    colorbar.ax.spines[:].set_visible(False)


def _compute_range_db(levels_db: FloatArray) -> tuple[float, float]:
    """Return color limits with a margin below, so that the quiet high bands are not black."""
    low_db, high_db = np.quantile(levels_db, (0.02, 0.998))
    return low_db - 0.15 * (high_db - low_db), high_db


def _draw_outline(
    axes: Axes, seconds: tuple[float, float], bands: tuple[float, float], linestyle: str
) -> None:
    corner, width, height = (seconds[0], bands[0]), seconds[1] - seconds[0], bands[1] - bands[0]
    outline = Rectangle(corner, width, height, fill=False, color="white", linestyle=linestyle)
    outline.set_path_effects([withStroke(linewidth=2.6, foreground="black")])
    axes.add_patch(outline)


def _label_outline(axes: Axes, text: str, seconds: float, band: float) -> None:
    box_style = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    axes.text(seconds, band, text, size=8, ha="center", va="bottom", bbox=box_style)
