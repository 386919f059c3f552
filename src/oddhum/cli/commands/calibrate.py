from pathlib import Path
from typing import Annotated

from typer import Option

from oddhum.cli.console import track_progress
from oddhum.cli.options import ModelPath, OutputModel, SampleRate
from oddhum.support.errors import InputError
lazy from oddhum.cli.formatting import print_model_summary
lazy from oddhum.model.editing import edit_model_file
lazy from oddhum.model.model import Model


def calibrate(
    model: ModelPath,
    output: OutputModel,
    false_alarm_rate: Annotated[
        float | None, Option(help="The fraction of healthy windows that may be flagged.")
    ] = None,
    healthy: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Healthy recordings, new to the model.")
    ] = None,
    faulty: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Faulty recordings, to set the threshold.")
    ] = None,
    sample_rate: SampleRate = None,
) -> None:
    """Change a model's thresholds without fitting again.

    Example: oddhum calibrate pump.oddhum --false-alarm-rate 0.05 -o pump.oddhum
    """
    if false_alarm_rate is None and not healthy and not faulty:
        raise InputError("nothing to change; give --false-alarm-rate, --healthy or --faulty")

    def calibrate_model(previous: Model) -> Model:
        return previous.calibrate(
            false_alarm_rate=false_alarm_rate,
            healthy=healthy,
            faulty=faulty,
            sample_rate=sample_rate,
            progress=track_progress,
        )

    print_model_summary(edit_model_file(model, output, calibrate_model), output)
