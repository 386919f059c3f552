"""`oddhum explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddhum.cli.console import print_message, track_progress
from oddhum.cli.options import AudioPaths, ModelPath
from oddhum.support.text import escape_control_characters
lazy from oddhum.report import html


def explain(
    model: ModelPath,
    audio: AudioPaths,
    output: Annotated[
        Path, Option("--output", "-o", metavar="REPORT.html", help="The page to write.")
    ],
    healthy: Annotated[
        list[Path] | None,
        Option(metavar="AUDIO", help="A healthy file or directory to compare with. Repeatable."),
    ] = None,
) -> None:
    """Write an offline HTML report of verdicts and alarms, with charts and audio.

    Example: oddhum explain pump.oddhum today/ --healthy healthy/ -o report.html
    """
    html.explain(model, audio, output, healthy=healthy or None, progress=track_progress)
    print_message(f"Wrote {escape_control_characters(str(output))}. Open it in a browser.")
