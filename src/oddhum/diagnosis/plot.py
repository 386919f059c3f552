"""Envelope spectra with the defect frequencies marked."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from oddhum.diagnosis.envelope import HARMONIC_COUNT
from oddhum.diagnosis.result import Diagnosis
from oddhum.features.kinematics import Defect, Kinematics, format_hz
from oddhum.plotting.style import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    PURPLE,
    VERMILION,
    create_figure,
    render_figure,
)
from oddhum.support.atomic_write import PNG_FILE, FileKind, resolve_output_path, write_atomic
from oddhum.support.errors import InputError
from oddhum.support.text import escape_control_characters, format_count

MAX_PANEL_COUNT = 8
_FILE_KINDS = frozendict(
    png=PNG_FILE,
    svg=FileKind("an SVG plot", rb"<\?xml.*Matplotlib"),
    pdf=FileKind("a PDF plot", rb"%PDF.*Matplotlib"),
)
_DEFECT_COLORS = frozendict(zip(Defect, (VERMILION, BLUE, GREEN, PURPLE), strict=True))


def validate_plot_path(path: str | os.PathLike[str]) -> None:
    """Raise InputError if the suffix is not supported, or a file of another kind is at `path`."""
    if _get_format(path) not in _FILE_KINDS:
        raise InputError(f"plot must end in .png, .svg or .pdf, got {path}")
    resolve_output_path(path, _FILE_KINDS[_get_format(path)])


def write_plot(
    path: str | os.PathLike[str], diagnoses: Sequence[Diagnosis], kinematics: Kinematics
) -> None:
    """Draw one panel per recording, up to `MAX_PANEL_COUNT`, with defects first."""
    ordered = sorted(diagnoses, key=lambda one: (one.defect is None, one.error is not None))
    shown = ordered[:MAX_PANEL_COUNT]
    heights_inches = [0.6 if diagnosis.error else 3 for diagnosis in shown]
    with create_figure(10, 0.6 + sum(heights_inches)) as figure:
        panels = figure.subplots(len(shown), squeeze=False, height_ratios=heights_inches)
        for diagnosis, axes in zip(shown, panels.flat, strict=True):
            _draw_panel(axes, diagnosis, kinematics)
        if len(shown) < len(diagnoses):
            figure.suptitle(f"{len(shown)} of {format_count(len(diagnoses), 'recording')}")
        write_atomic(path, render_figure(figure, _get_format(path)), _FILE_KINDS[_get_format(path)])


def _get_format(path: str | os.PathLike[str]) -> str:
    return Path(path).suffix[1:].lower()


def _draw_panel(axes: Axes, diagnosis: Diagnosis, kinematics: Kinematics) -> None:
    name = Path(diagnosis.file).name + (
        f", channel {diagnosis.channel}" if diagnosis.channel else ""
    )
    title_lines = name, diagnosis.error or diagnosis.reason
    axes.set_title("\n".join(map(escape_control_characters, title_lines)), loc="left")
    spectrum = diagnosis.envelope_spectrum
    if spectrum is None or diagnosis.shaft_rpm is None:
        axes.set_axis_off()
        return

    levels_db = 10 * np.log10(np.maximum(spectrum.power_ratios, 1e-3))
    axes.plot(spectrum.frequencies_hz, levels_db, color=GRAY, linewidth=0.6)
    measured = replace(kinematics, shaft_rpm=diagnosis.shaft_rpm)
    frequencies_hz = measured.compute_defect_frequencies_hz()
    for defect, hz in frequencies_hz.items():
        is_found = defect is diagnosis.defect
        axes.vlines(
            hz * np.arange(1, 1 + (HARMONIC_COUNT if is_found else 1)),
            0,
            1,
            transform=axes.get_xaxis_transform(),
            color=_DEFECT_COLORS[defect],
            linestyle="--" if is_found else ":",
            linewidth=1,
            zorder=1,
            label=f"{defect.symbol} {format_hz(hz)}",
        )
    shaft_label = f"shaft {format_hz(measured.shaft_hz)}"
    axes.axvline(measured.shaft_hz, color=ORANGE, linestyle=":", linewidth=1, label=shaft_label)
    for label, marker, is_sideband in ("harmonic", "o", False), ("sideband", "v", True):
        lines = [line for line in diagnosis.lines if bool(line.sideband) == is_sideband]
        if lines and diagnosis.defect:
            axes.plot(
                [line.frequency_hz for line in lines],
                [line.prominence_db for line in lines],
                marker,
                color=_DEFECT_COLORS[diagnosis.defect],
                markersize=4 if is_sideband else 6,
                label=label,
            )
    # On the full axis, the harmonics of FTF would be too close to read.
    max_hz = 2 * HARMONIC_COUNT * frequencies_hz[Defect.CAGE]
    axes.set(
        xlim=(0, max_hz if diagnosis.defect is Defect.CAGE else spectrum.frequencies_hz[-1]),
        ylim=(-5, max(levels_db.max() + 3, 20)),
        xlabel=f"envelope frequency (Hz), demodulated from {diagnosis.band_low_hz:,.0f}–"
        f"{diagnosis.band_high_hz:,.0f} Hz",
        ylabel="level above noise floor (dB)",
    )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
