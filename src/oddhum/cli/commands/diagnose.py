"""`oddhum diagnose`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from oddhum.cli.console import print_table, track_progress
from oddhum.cli.options import AudioPaths, Bearing, Channel, Format, SampleRate, ShaftRpm
lazy from oddhum.diagnosis import api
lazy from oddhum.diagnosis.result import Diagnosis
lazy from oddhum.support.tables import format_csv_records

_COLUMNS = (
    "file",
    "defect",
    "reason",
    "error",
    "channel",
    "shaft_rpm",
    "frequency_hz",
    "expected_hz",
    "band_low_hz",
    "band_high_hz",
)


def diagnose(
    audio: AudioPaths,
    shaft_rpm: ShaftRpm,
    bearing: Bearing,
    sample_rate: SampleRate = None,
    channel: Channel = "0",
    output_format: Format = "table",
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the envelope spectra: .png, .svg or .pdf.")
    ] = None,
) -> int:
    """Name a bearing defect from the envelope spectrum. Needs no model.

    Exits 1 when a file shows a defect, otherwise 3 when one cannot be analyzed, and otherwise 0.

    Example: oddhum diagnose motor.wav --shaft-rpm 1797 --bearing 9,7.94,39.04
    """
    # Typer requires every option that has no default.
    assert shaft_rpm is not None
    assert bearing is not None
    diagnoses = api.diagnose(
        audio,
        shaft_rpm=shaft_rpm,
        bearing=bearing,
        sample_rate=sample_rate,
        channel=channel,
        plot=plot,
        progress=track_progress,
    )
    _print_diagnoses(diagnoses, output_format)
    if any(diagnosis.defect for diagnosis in diagnoses):
        return 1
    return 3 if any(diagnosis.error for diagnosis in diagnoses) else 0


def _print_diagnoses(diagnoses: Sequence[Diagnosis], output_format: str) -> None:
    if output_format == "json":
        print("[", ",\n".join(json.dumps(_create_record(one)) for one in diagnoses), "]", sep="\n")
    elif output_format == "csv":
        print(format_csv_records(_COLUMNS, map(_create_record, diagnoses)), end="")
    else:
        header = "file", "channel", "defect", "shaft_rpm", "band_hz", "reason"
        print_table(header, map(_format_cells, diagnoses))


def _create_record(diagnosis: Diagnosis) -> dict[str, Any]:
    record = {name: getattr(diagnosis, name) for name in _COLUMNS}
    return record | {"lines": list(map(asdict, diagnosis.lines))}


def _format_cells(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.error:
        return [diagnosis.file, "", "unusable", "", "", diagnosis.error]
    return [
        diagnosis.file,
        diagnosis.channel or "",
        diagnosis.defect or "none",
        f"{diagnosis.shaft_rpm:.1f}",
        f"{diagnosis.band_low_hz:.0f}–{diagnosis.band_high_hz:.0f}",
        diagnosis.reason,
    ]
