"""`oddhum download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.console import track_progress
from oddhum.datasets import DEFAULT_SERVER
from oddhum.support.text import escape_control_characters
lazy from oddhum.datasets.zenodo import download_dataset


def download(
    name: Annotated[str, Argument(metavar="NAME", help="mimii, or dcase2020 to dcase2026.")],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The data set is extracted into DIR/NAME.")
    ],
    only: Annotated[
        list[str] | None,
        Option(metavar="PART", help="Such as fan, 0_dB or 0_dB_fan. Repeatable."),
    ] = None,
    server: Annotated[
        str, Option(metavar="URL", envvar="ODDHUM_ZENODO", help="Zenodo, or a mirror of it.")
    ] = DEFAULT_SERVER,
) -> None:
    """Download, verify and extract MIMII or a DCASE development set.

    Example: oddhum download dcase2023 --only valve --out data
    """
    directories = download_dataset(
        name, out=output_directory, only=only, server=server, progress=track_progress
    )
    for directory in directories:
        print(escape_control_characters(str(directory)))
