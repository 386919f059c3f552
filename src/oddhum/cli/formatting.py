"""The summary that commands print after they write a model."""

from collections.abc import Sequence
from pathlib import Path

from oddhum.cli.console import print_message
from oddhum.model.model import Model
from oddhum.model.summary import get_model_warnings, summarize_model
from oddhum.scoring.results import Row
from oddhum.support.text import escape_control_characters, format_count

_MAX_LISTED_FILE_COUNT = 8


def save_and_summarize(model: Model, path: Path) -> None:
    model.save(path)
    print_model_summary(model, path)


def print_model_summary(model: Model, path: Path) -> None:
    """Print the rejected and suspect windows, then the result and any warnings."""
    print_rows_by_file("Left out {}:", model.left_out)
    print_rows_by_file(
        "Suspect: {} unlike the rest. Listen, and fit again without any fault:", model.suspects
    )
    summary = summarize_model(model)
    method = model.method if model.rank is None else f"{model.method} of rank {model.rank}"
    windows = format_count(len(model.reference_set), "healthy window")
    stops = f" and {len(model.stopped_set):,} of stops" if len(model.stopped_set) else ""
    print_message(
        f"Saved {path}: {method}, from {windows} of {model.extractor.window_seconds:.3g} s{stops}, "
        f"at {summary['level_dbfs']:.0f} dBFS and up to {summary['top_hz']:,.0f} Hz.\n"
        f"Scores above {format_thresholds(model)}."
    )
    for warning in get_model_warnings(model):
        print_message(warning)


def format_thresholds(model: Model) -> str:
    calibration = model.calibration
    return (
        f"{calibration.threshold:.2f} are flagged ({100 * calibration.false_alarm_rate:.2g}% of "
        f"healthy windows), as an anomaly from a change of {calibration.anomaly_change_db:.1f} dB"
    )


def print_rows_by_file(heading: str, rows: Sequence[Row]) -> None:
    """Print one line for each of the first few files. `heading` has a field for the row count."""
    if not rows:
        return
    print_message(heading.format(format_count(len(rows), "window")))
    rows_by_file: dict[str, list[Row]] = {}
    for row in rows:
        rows_by_file.setdefault(row.file, []).append(row)
    for first, *others in list(rows_by_file.values())[:_MAX_LISTED_FILE_COUNT]:
        offset = f" at {first.start:.0f} s" if first.start else ""
        more = f" (and {format_count(len(others), 'more window')})" if others else ""
        print_message(f"  {escape_control_characters(first.file)}{offset}: {first.reason}{more}")
    if (unlisted_count := len(rows_by_file) - _MAX_LISTED_FILE_COUNT) > 0:
        print_message(f"  and {format_count(unlisted_count, 'more file')}")
