import json
from typing import Annotated, Literal

from typer import Option

from oddhum.cli.console import print_table
from oddhum.cli.options import ModelPath
lazy from oddhum.model.model import load
lazy from oddhum.model.summary import get_model_warnings, summarize_model


def info(
    model: ModelPath,
    output_format: Annotated[
        Literal["table", "json"], Option("--format", help="The output format.")
    ] = "table",
) -> None:
    """Show a model's settings, thresholds and warnings.

    Example: oddhum info pump.oddhum
    """
    loaded = load(model)
    summary = summarize_model(loaded) | {"format_version": loaded.format_version}
    warnings = get_model_warnings(loaded)
    if output_format == "json":
        print(json.dumps(summary | {"faults": loaded.faults, "advice": warnings}, indent=2))
        return
    rows = [
        (name.replace("_", " "), f"{value:.5g}" if isinstance(value, float) else str(value))
        for name, value in (summary | {"faults": ", ".join(loaded.faults) or None}).items()
        if value is not None
    ]
    print_table(("setting", "value"), rows)
    for warning in warnings:
        print(f"\n{warning}")
