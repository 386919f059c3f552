"""Figures of the NMF and nnCP decompositions of a set of spectrograms."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from oddhum.evaluation.results import format_variant_label
from oddhum.evaluation.spectrograms import DenoisingResult
from oddhum.features.mel import get_mel_filterbank
from oddhum.plotting.style import (
    METHOD_COLORS,
    create_figure,
    draw_spectrogram,
    label_frequency_axis,
    render_figure,
)
from oddhum.support.text import escape_control_characters
from oddhum.support.types import FloatArray

_PLOTTED_CLIP_COUNT = 3
_MAX_NAME_LENGTH = 42


def draw_decomposition_figures(
    levels_db: FloatArray, names: Sequence[str], results: Sequence[DenoisingResult]
) -> dict[str, bytes]:
    """Return PNG files by name. `levels_db` is (band_count, frame_count, len(names))."""
    return {
        "spectrograms.png": _draw_comparison(levels_db, names, results),
        "elbow.png": _draw_error_curves(results),
        **{f"{result.method}.png": _draw_factors(result) for result in results},
    }


def select_representative_clips(levels_db: FloatArray, denoised_db: FloatArray) -> list[int]:
    """Return the indices of the clips with the lowest, median and highest residual power."""
    residual_power = [
        np.square(raw - denoised).mean()
        for raw, denoised in zip(levels_db.T, denoised_db.T, strict=True)
    ]
    indices = np.unique(np.linspace(0, len(residual_power) - 1, _PLOTTED_CLIP_COUNT).astype(int))
    return [int(clip) for clip in np.argsort(residual_power)[indices]]


def _draw_comparison(
    levels_db: FloatArray, names: Sequence[str], results: Sequence[DenoisingResult]
) -> bytes:
    filterbank, clips = (
        get_mel_filterbank(),
        select_representative_clips(levels_db, results[-1].levels_db),
    )
    columns = {"raw": levels_db} | {_format_label(result): result.levels_db for result in results}
    min_db, max_db = np.percentile(levels_db[..., clips], [0.5, 99.9])
    with create_figure(3.8 * len(columns) + 0.8, 2.3 * len(clips) + 0.7) as figure:
        grid = figure.subplots(len(clips), len(columns), squeeze=False)
        for row, clip in zip(grid, clips, strict=True):
            for axes, (title, tensor) in zip(row, columns.items(), strict=True):
                image = draw_spectrogram(
                    axes,
                    tensor[..., clip],
                    centers_hz=filterbank.centers_hz,
                    seconds=levels_db.shape[1] * filterbank.hop_seconds,
                    range_db=(min_db, max_db),
                )
                axes.set_title(title if tensor is not levels_db else _format_raw_title(names[clip]))
                axes.label_outer()
        figure.suptitle("From the clip that denoising changes least to the one it changes most")
        figure.colorbar(image, ax=grid, label="level (dB)", aspect=40, pad=0.015)
        return render_figure(figure)


def _format_raw_title(name: str) -> str:
    text = escape_control_characters(name)
    return f"raw: {text if len(text) <= _MAX_NAME_LENGTH else '…' + text[1 - _MAX_NAME_LENGTH :]}"


def _draw_factors(result: DenoisingResult) -> bytes:
    """Draw each component as a column, scaled to its own peak."""
    filterbank, factors = get_mel_filterbank(), result.get_named_factors()
    rank, (_, frame_count, clip_count) = result.decomposition.rank, result.levels_db.shape
    activations = factors["activations"]
    if activations.ndim == 3:  # NMF has activations per clip, and no loadings
        time_panel = "activations in the first clip", activations[0]
        clip_panel = "mean activation in each clip", activations.mean(axis=1)
    else:
        time_panel, clip_panel = ("activations", activations), ("loadings", factors["loadings"])
    panels = [
        ("motifs", factors["motifs"], (-0.5, filterbank.count - 0.5), ""),
        (*time_panel, (0, frame_count * filterbank.hop_seconds), "time (s)"),
        (*clip_panel, (0.5, clip_count + 0.5), "clip"),
    ]
    with create_figure(12, 4.5) as figure:
        depth = f"the depth below {result.ceiling_db:.0f} dB"
        figure.suptitle(f"{_format_label(result)}: factors of {depth}, so more means quieter")
        row = figure.subplots(1, 3)
        for axes, (name, factor, limits, unit) in zip(row, panels, strict=True):
            fractions = factor / np.maximum(factor.max(axis=0), np.finfo(np.float32).tiny)
            extent = (0.5, rank + 0.5, *limits)
            image = axes.imshow(fractions, extent=extent, cmap="viridis", vmin=0, vmax=1)
            image.set_interpolation("nearest")
            axes.set(title=name, xlabel="component, strongest first", ylabel=unit)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_frequency_axis(row[0], filterbank.centers_hz)
        figure.colorbar(image, ax=row, label="fraction of the component's peak", pad=0.015)
        return render_figure(figure)


def _draw_error_curves(results: Sequence[DenoisingResult]) -> bytes:
    with create_figure(5.5, 3.8) as figure:
        axes = figure.add_subplot(xlabel="rank K", ylabel="relative error")
        for result in results:
            curve, color = result.error_curve, METHOD_COLORS[result.method]
            label = f"elbow of {format_variant_label(result.method, curve.rank)}"
            axes.plot(curve.ranks, curve.errors, ".-", color=color)
            error = np.interp(curve.rank, curve.ranks, curve.errors)
            axes.plot(curve.rank, error, "o", ms=10, mfc="none", color=color, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
        return render_figure(figure)


def _format_label(result: DenoisingResult) -> str:
    return format_variant_label(result.method, result.decomposition.rank)
