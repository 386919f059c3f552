"""`oddhum metrics`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oddhum.cli.console import print_table
from oddhum.cli.options import Format
from oddhum.support.text import format_count
lazy from oddhum.evaluation.metrics import DCASE_METRICS
lazy from oddhum.evaluation.submissions import score_submission
lazy from oddhum.support.tables import format_csv_records


def metrics(
    submission: Annotated[
        Path, Argument(metavar="SUBMISSION_DIR", help="A directory of anomaly_score_*.csv files.")
    ],
    labels: Annotated[
        Path | None,
        Option(
            metavar="DIR|CSV",
            help="The official evaluator's ground_truth_data/, or a CSV list of labels.",
        ),
    ] = None,
    output_format: Format = "table",
) -> None:
    """Score a DCASE submission by the rules of its year.

    Example: oddhum metrics results/submission/signature
    """
    rows = score_submission(submission, labels=labels)
    columns = [name for name in (*DCASE_METRICS, "score") if any(name in row for row in rows)]
    if output_format == "json":
        print(json.dumps(rows, indent=2))
    elif output_format == "csv":
        print(format_csv_records(["machine", "section", *columns], rows), end="")
    else:
        _print_scoreboard(rows, [name for name in columns if name != "score"])


def _print_scoreboard(rows: list[dict[str, Any]], columns: list[str]) -> None:
    cells = [
        [row["machine"], row["section"], *(f"{row[c]:.4f}" if c in row else "" for c in columns)]
        for row in rows
        if "score" not in row
    ]
    print_table(["machine", "section", *columns], cells)
    if "score" in rows[-1]:
        count = sum(row["section"].startswith("section_") for row in rows)
        print(f"\nOfficial score over {format_count(count, 'section')}: {rows[-1]['score']:.4f}")
