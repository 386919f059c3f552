from collections import Counter
from typing import Annotated

from typer import Option

from oddhum.cli.console import print_message, track_progress
from oddhum.cli.options import AudioPaths, ModelPath, OutputModel, SampleRate
from oddhum.support.text import format_count
lazy from oddhum.cli.formatting import format_thresholds, print_model_summary
lazy from oddhum.model.editing import edit_model_file, get_backup_path
lazy from oddhum.model.model import Model


def update(
    model: ModelPath,
    audio: AudioPaths,
    output: OutputModel,
    force: Annotated[
        bool, Option("--force", help="Learn windows that the model calls gross anomalies.")
    ] = False,
    sample_rate: SampleRate = None,
) -> None:
    """Add healthy recordings to a signature model.

    Example: oddhum update pump.oddhum that-was-fine/ -o pump.oddhum
    """

    def update_model(previous: Model) -> Model:
        updated = previous.update(
            audio, force=force, sample_rate=sample_rate, progress=track_progress
        )
        counts = Counter(row.verdict for row in updated.previous_rows)
        verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
        print_message(
            f"Before the update, {format_count(counts.total(), 'new window')}: {verdicts}.\n"
            f"Before the update, scores above {format_thresholds(previous)}."
        )
        return updated

    is_replacing = output.expanduser().exists()
    print_model_summary(edit_model_file(model, output, update_model), output)
    if is_replacing:
        print_message(f"The previous model is {get_backup_path(output)}")
