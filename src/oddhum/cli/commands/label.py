from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.console import print_table, track_progress
from oddhum.cli.options import ModelPath, SampleRate
from oddhum.support.errors import InputError
lazy from oddhum.cli.formatting import print_rows_by_file
lazy from oddhum.model.editing import edit_model_file
lazy from oddhum.model.model import Model, load


def label(
    model: ModelPath,
    audio: Annotated[
        list[Path] | None,
        Argument(metavar="[INPUT]", help="Recordings of a confirmed fault.", readable=False),
    ] = None,
    fault: Annotated[str | None, Option(metavar="NAME", help="The fault's name.")] = None,
    remove: Annotated[str | None, Option(metavar="NAME", help="Remove this label.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="By default MODEL itself.")
    ] = None,
    sample_rate: SampleRate = None,
) -> None:
    """Store examples of a confirmed fault, or remove them. Lists the model's labels.

    Example: oddhum label pump.oddhum tuesday/ --fault "worn impeller" -o pump.oddhum
    """
    if bool(audio) != (fault is not None) or (audio and remove is not None):
        raise InputError("give INPUT with --fault NAME, or --remove NAME, or neither to list")

    def edit_labels(previous: Model) -> Model:
        if remove is not None:
            return previous.remove_label(remove)
        return previous.label(
            audio or [], fault=fault or "", sample_rate=sample_rate, progress=track_progress
        )

    is_edit = audio or remove is not None
    labeled = edit_model_file(model, output or model, edit_labels) if is_edit else load(model)
    print_rows_by_file("Left out {}:", labeled.left_out)
    print_table(["fault", "windows"], ([name, str(n)] for name, n in labeled.faults.items()))
