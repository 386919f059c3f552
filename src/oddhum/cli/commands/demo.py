"""`oddhum demo`."""

from pathlib import Path
from typing import Annotated
lazy from dataclasses import replace

from typer import Option

from oddhum.cli.console import print_message, print_table, track_progress
lazy from oddhum.audio.simulation import FAULTS
lazy from oddhum.cli.rows import print_rows
lazy from oddhum.detectors.registry import METHODS
lazy from oddhum.workflows.demo import run_trials, write_recordings


def demo(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for recordings and models.")
    ] = Path("oddhum-demo"),
) -> None:
    """Try every method on two simulated machines. Nothing is downloaded.

    Example: oddhum demo --out oddhum-demo
    """
    auc_rows = []
    for seed, machine in enumerate(FAULTS):
        print_message(
            f"Simulating a {machine} machine in factory noise, and fitting {len(METHODS)} methods"
        )
        write_recordings(machine, output_directory / machine, seed)
        default, *others = run_trials(output_directory / machine, track_progress)
        print(f"\nVerdicts of the {default.method} method on the simulated {machine} machine\n")
        rows = [replace(row, file=Path(row.file).name) for row in default.rows]
        print_rows(rows, "table", default.model.calibration.false_alarm_rate)
        auc_rows.append([machine, *(f"{trial.auc:.2f}" for trial in (default, *others))])

    print("\nAUC on simulated sound (1 is perfect, 0.5 is chance)\n")
    print_table(["machine", *METHODS], auc_rows)
    steady = output_directory / "steady"
    print(f"\nNext: oddhum explain {steady / 'signature.oddhum'} {steady / 'today'} -o report.html")
