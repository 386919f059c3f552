from oddhum.cli.console import track_progress
from oddhum.cli.options import (
    AudioPaths,
    Bearing,
    Channel,
    FalseAlarmRate,
    MethodOption,
    OutputModel,
    RankOption,
    SampleRate,
    Seed,
    ShaftRpm,
    WindowSeconds,
    parse_rank,
)
from oddhum.detectors.registry import DEFAULT_METHOD
from oddhum.scoring.results import DEFAULT_FALSE_ALARM_RATE
lazy from oddhum.cli.formatting import save_and_summarize
lazy from oddhum.model import fitting
lazy from oddhum.model_file.container import MODEL_FILE
lazy from oddhum.support.atomic_write import resolve_output_path


def fit(
    audio: AudioPaths,
    output: OutputModel,
    method: MethodOption = DEFAULT_METHOD,
    rank: RankOption = None,
    false_alarm_rate: FalseAlarmRate = DEFAULT_FALSE_ALARM_RATE,
    channel: Channel = "0",
    sample_rate: SampleRate = None,
    window: WindowSeconds = None,
    shaft_rpm: ShaftRpm = None,
    bearing: Bearing = None,
    seed: Seed = 0,
) -> None:
    """Learn a machine from healthy recordings.

    Example: oddhum fit healthy/ -o pump.oddhum
    """
    resolve_output_path(output, MODEL_FILE)
    model = fitting.fit(
        audio,
        method=method,
        rank=parse_rank(rank),
        false_alarm_rate=false_alarm_rate,
        channel=channel,
        sample_rate=sample_rate,
        window=window,
        shaft_rpm=shaft_rpm,
        bearing=bearing,
        seed=seed,
        progress=track_progress,
    )
    save_and_summarize(model, output)
