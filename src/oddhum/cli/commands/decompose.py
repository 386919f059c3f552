"""`oddhum decompose`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from oddhum.cli.console import print_message, print_table, track_progress
from oddhum.cli.options import AudioPaths, Channel, RankOption, SampleRate, Seed, parse_rank
lazy from oddhum.workflows.decompose import decompose_recordings


def decompose(
    audio: AudioPaths,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for figures and factors.")
    ],
    method: Annotated[
        Literal["nncp", "nmf"] | None, Option(help="One of the two. By default both.")
    ] = None,
    rank: RankOption = None,
    channel: Channel = "0",
    sample_rate: SampleRate = None,
    seed: Seed = 0,
) -> None:
    """Plot the NMF and nnCP reconstructions of some clips, and save their factors.

    Example: oddhum decompose fan/id_02/normal --out fan-factors
    """
    results = decompose_recordings(
        audio,
        out=output_directory,
        method=method,
        rank=parse_rank(rank),
        channel=channel,
        sample_rate=sample_rate,
        seed=seed,
        progress=track_progress,
    )
    rows = []
    for result in results:
        rank_text, error_text = str(result.decomposition.rank), f"{result.decomposition.error:.4f}"
        rows.append([result.method, rank_text, error_text, str(result.error_curve.rank)])
    print_table(["method", "rank", "relative error", "elbow"], rows)
    print_message(f"The figures and factors are in {output_directory}")
