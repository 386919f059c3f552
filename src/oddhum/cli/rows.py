"""Scored windows as a table, CSV or JSON on standard output."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields

from oddhum.cli.console import print_table
from oddhum.scoring.results import Row, Verdict
from oddhum.support.text import (
    escape_control_characters,
    escape_csv_formula,
    escape_csv_text,
    format_count,
)

_COLUMNS = tuple(field.name for field in fields(Row))
# The reason is long, so a table has it last. It also states the fault.
_TABLE_COLUMNS = ("file", "start", "end", "score", "p_value", "verdict", "change_db", "reason")
_NUMBER_FORMATS = frozendict(start=".1f", end=".1f", score=".2f", p_value=".2g", change_db=".1f")


def print_rows(rows: Sequence[Row], output_format: str, false_alarm_rate: float) -> None:
    """Print `rows` as "json", as "csv", or as a table with a summary line."""
    if output_format == "json":
        print("[", ",\n".join(json.dumps(asdict(row)) for row in rows), "]", sep="\n")
    elif output_format == "csv":
        is_terminal = sys.stdout.isatty()
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows(_format_csv_cells(row, is_terminal) for row in rows)
    else:
        print_table(_TABLE_COLUMNS, map(_format_table_cells, rows))
        print(f"\n{_format_summary(rows, false_alarm_rate)}")


def _format_csv_cells(row: Row, is_terminal: bool) -> list[object]:
    """A program gets paths that it can open, and a terminal gets no control characters."""
    cells = asdict(row) | {
        "file": escape_csv_formula(row.file),
        "reason": escape_csv_text(row.reason),
        "fault": escape_csv_text(row.fault or ""),
    }
    return [
        escape_control_characters(cell) if is_terminal and isinstance(cell, str) else cell
        for cell in cells.values()
    ]


def _format_table_cells(row: Row) -> list[str]:
    return [
        ""
        if (value := getattr(row, name)) is None
        else format(value, _NUMBER_FORMATS.get(name, ""))
        for name in _TABLE_COLUMNS
    ]


def _format_summary(rows: Sequence[Row], false_alarm_rate: float) -> str:
    counts = Counter(row.verdict for row in rows)
    scored_count = sum(row.score is not None for row in rows)
    flagged_count = counts[Verdict.UNFAMILIAR] + counts[Verdict.ANOMALY]
    details = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    return (
        f"{flagged_count:,} of {format_count(scored_count, 'window')} flagged; "
        f"{scored_count * false_alarm_rate:.2g} expected by chance ({details})"
    )
