"""`oddhum evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.console import print_message, print_table, track_progress
from oddhum.cli.options import Channel, SampleRate, Scheduler, parse_rank
from oddhum.detectors.registry import METHODS
lazy from oddhum.evaluation.api import evaluate_dataset
lazy from oddhum.evaluation.tables import build_tables

_MAX_PRINTED_NOTE_COUNT = 20


def evaluate(
    dataset: Annotated[
        Path,
        Argument(
            metavar="DATASET",
            help="MIMII, a DCASE set, or any directories with normal/ and abnormal/.",
        ),
    ],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for results. A run resumes there.")
    ],
    method: Annotated[
        list[str] | None, Option(metavar="|".join(METHODS), help="Repeatable. By default all.")
    ] = None,
    rank: Annotated[
        list[str] | None,
        Option(metavar="K|auto", help="Repeatable. By default 20 for nncp and 10 for nmf."),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="Fits of each network. By default 1.")
    ] = None,
    paper: Annotated[
        bool,
        Option("--paper", help="The paper's protocol: ranks 5, 10, 20, elbow, auto; 5 seeds."),
    ] = False,
    folds: Annotated[
        int | None, Option(min=2, metavar="N", help="Cross-validate, for small sets.")
    ] = None,
    channel: Channel = "0",
    sample_rate: SampleRate = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare methods on a data set, and write tables, ROC curves and DCASE submissions.

    Example: oddhum evaluate data/mimii --paper --out results
    """
    experiment = evaluate_dataset(
        dataset,
        out=output_directory,
        method=method,
        rank=[parse_rank(text) for text in rank or ()],
        seeds=seeds,
        paper=paper,
        folds=folds,
        channel=channel,
        sample_rate=sample_rate,
        scheduler=scheduler,
        progress=track_progress,
    )
    for note in experiment.notes[:_MAX_PRINTED_NOTE_COUNT]:
        print_message(note)
    if len(experiment.notes) > _MAX_PRINTED_NOTE_COUNT:
        print_message(f"All {len(experiment.notes):,} notes are in results.md.")
    for table in build_tables(experiment):
        print(f"{table.title}\n")
        print_table(table.header, table.rows)
        print(f"\n{table.caption}\n" if table.caption else "")
    print_message(f"The results are in {output_directory}")
