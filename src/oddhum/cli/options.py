"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from oddhum.detectors.registry import METHODS, Rank
from oddhum.support.errors import InputError

# Typer ignores the metadata inside a `type` statement, so these are plain aliases.
AudioPaths = Annotated[
    list[Path], Argument(metavar="INPUT", help="Files, or directories to search.", readable=False)
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file from `oddhum fit`.")]
OutputModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
MethodOption = Annotated[Literal[*METHODS], Option(help="The detector.")]  # type: ignore[valid-type]
RankOption = Annotated[
    str | None,
    Option(metavar="K|auto", help="Components to keep. By default 20 for nncp and 10 for nmf."),
]
FalseAlarmRate = Annotated[
    float, Option(help="The fraction of healthy windows that may be flagged.")
]
Channel = Annotated[
    str,
    Option(metavar="SPEC", help="An index from 0, a list such as 0,2, `all`, or a column name."),
]
SampleRate = Annotated[
    int | None, Option(metavar="HZ", help="The sample rate of tables that have no time column.")
]
ShaftRpm = Annotated[
    float | None, Option(metavar="RPM", help="The shaft speed, by which frequencies are named.")
]
Bearing = Annotated[
    str | None,
    Option(
        metavar="GEOMETRY", help="BALL_COUNT,BALL_DIAMETER,PITCH_DIAMETER[,CONTACT_ANGLE_DEGREES]."
    ),
]
WindowSeconds = Annotated[
    float | None,
    Option(metavar="SECONDS", help="The duration of a window. By default a clip's, up to 10."),
]
Seed = Annotated[int, Option(min=0, help="The random seed.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
]
Format = Annotated[Literal["table", "csv", "json"], Option("--format", help="The output format.")]


def parse_rank(text: str | None) -> Rank:
    """Parse the value of --rank, or raise `InputError`."""
    if text is None:
        return None
    if text == "auto":
        return "auto"
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"--rank must be `auto` or a whole number from 1, not {text!r}")
    return int(text)
