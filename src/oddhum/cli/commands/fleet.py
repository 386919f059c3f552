"""`oddhum fleet`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.console import print_message, print_table, track_progress
from oddhum.cli.options import (
    Bearing,
    Channel,
    FalseAlarmRate,
    MethodOption,
    RankOption,
    SampleRate,
    Scheduler,
    Seed,
    ShaftRpm,
    WindowSeconds,
    parse_rank,
)
from oddhum.scoring.results import DEFAULT_FALSE_ALARM_RATE
from oddhum.support.errors import InputError
lazy from oddhum.cli.formatting import print_model_summary
lazy from oddhum.model.summary import summarize_model
lazy from oddhum.workflows.fleet import fit_fleet

_EXIT_PARTIAL_FAILURE = 3


def fleet(
    directory: Annotated[
        Path,
        Argument(metavar="DIRECTORY", help="Has a directory of healthy recordings per machine."),
    ],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the models.")
    ],
    method: MethodOption = "signature",
    rank: RankOption = None,
    false_alarm_rate: FalseAlarmRate = DEFAULT_FALSE_ALARM_RATE,
    channel: Channel = "0",
    sample_rate: SampleRate = None,
    window: WindowSeconds = None,
    shaft_rpm: ShaftRpm = None,
    bearing: Bearing = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
) -> int:
    """Fit one model per subdirectory. Exits 3 if only some could be fitted.

    A model whose recordings and options are unchanged is kept.

    Example: oddhum fleet recordings/ --out models/
    """
    outcomes = fit_fleet(
        directory,
        out=output_directory,
        method=method,
        rank=parse_rank(rank),
        false_alarm_rate=false_alarm_rate,
        channel=channel,
        sample_rate=sample_rate,
        window=window,
        shaft_rpm=shaft_rpm,
        bearing=bearing,
        seed=seed,
        scheduler=scheduler,
        progress=track_progress,
    )
    rows = []
    for name, outcome in outcomes.items():
        if (model := outcome.model) is None:
            print_message(f"No model of {name}: {outcome.error}")
            continue
        if outcome.is_new:
            print_model_summary(model, outcome.path)
        status, action = summarize_model(model)["status"], "fitted" if outcome.is_new else "kept"
        rows.append([str(outcome.path), str(len(model.reference_set)), str(status), action])
    if not rows:
        raise InputError("no model could be fitted")
    print_table(["model", "healthy windows", "status", "action"], rows)
    return 0 if len(rows) == len(outcomes) else _EXIT_PARTIAL_FAILURE
