"""`oddhum watch`."""

import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddhum.cli.options import Channel, ModelPath, WindowSeconds
from oddhum.monitor.defaults import DEFAULT_DISK_CAP_MB
from oddhum.support.errors import InputError
lazy from oddhum.cli.formatting import save_and_summarize
lazy from oddhum.cli.watch_output import show_status_line, write_json_lines
lazy from oddhum.monitor.api import open_network_sinks
lazy from oddhum.monitor.bus import EventBus
lazy from oddhum.monitor.config import create_config
lazy from oddhum.monitor.session import create_session
lazy from oddhum.support.parallel import limit_blas_threads

Device = Annotated[
    str | None, Argument(metavar="[DEVICE]", help="After --microphone: its index or name.")
]
UseMicrophone = Annotated[bool, Option("--microphone", help="Capture from a microphone.")]
WatchedDirectory = Annotated[
    Path | None, Option("--folder", metavar="DIR", help="Score the recordings that appear here.")
]
StreamUrl = Annotated[
    str | None,
    Option(
        "--url",
        metavar="URL",
        help="Read an rtsp[s]:// or http[s]:// stream, with any password in "
        "ODDHUM_STREAM_PASSWORD.",
    ),
]
UseStdin = Annotated[
    bool, Option("--stdin", help="Read a WAV stream, or raw mono 16-bit little-endian samples.")
]
SampleRate = Annotated[
    int | None,
    Option(
        "--sample-rate",
        "--rate",
        metavar="HZ",
        min=1,
        help="The rate of the microphone, of raw samples, or of tables without a time column.",
    ),
]
LearnDuration = Annotated[
    str | None,
    Option(
        metavar="DURATION",
        help="If MODEL does not exist, first fit it on this much signal, such as 20m or 2h, "
        "with --window and --channel.",
    ),
]
MaxStopDuration = Annotated[
    str | None,
    Option(metavar="DURATION", help="Raise an alarm when a learned stop lasts longer than this."),
]
RecordDirectory = Annotated[
    Path | None, Option("--record", metavar="DIR", help="Save windows for `fit` and `update`.")
]
StateDirectory = Annotated[
    Path | None,
    Option("--state", metavar="DIR", help="For alarm audio and progress. By default MODEL.watch."),
]
DiskCap = Annotated[
    float, Option(metavar="MB", min=0, help="The size limit of alarm audio, and that of --record.")
]
MachineName = Annotated[str | None, Option(help="The machine's name. By default the model's.")]
BrokerUrl = Annotated[
    str | None,
    Option(
        "--mqtt",
        metavar="URL",
        help="Publish to mqtt[s]://[USER@]HOST[:PORT], with the password in ODDHUM_MQTT_PASSWORD.",
    ),
]
MetricsAddress = Annotated[
    str | None,
    Option("--prometheus", metavar="[HOST:]PORT", help="Serve metrics, by default on loopback."),
]


def watch(
    model: ModelPath,
    device: Device = None,
    microphone: UseMicrophone = False,
    directory: WatchedDirectory = None,
    url: StreamUrl = None,
    stdin: UseStdin = False,
    sample_rate: SampleRate = None,
    learn: LearnDuration = None,
    window: WindowSeconds = None,
    channel: Channel = "0",
    max_stop: MaxStopDuration = None,
    record_directory: RecordDirectory = None,
    state_directory: StateDirectory = None,
    disk_cap: DiskCap = DEFAULT_DISK_CAP_MB,
    name: MachineName = None,
    broker_url: BrokerUrl = None,
    metrics_address: MetricsAddress = None,
) -> None:
    """Monitor a running machine, and raise alarms.

    Shows a status line on a terminal, and otherwise prints JSON lines.

    Example: oddhum watch pump.oddhum --microphone --learn 20m
    """
    if device and not microphone:
        raise InputError("give one source; a second argument is the DEVICE of --microphone")
    if stdin and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("--stdin needs a WAV stream or raw samples piped in")
    config = create_config(
        model,
        microphone=device or microphone,
        folder=directory,
        url=url,
        stdin=stdin,
        sample_rate=sample_rate,
        learn=learn,
        window=window,
        channel=channel,
        max_stop=max_stop,
        record=record_directory,
        state=state_directory,
        disk_cap=disk_cap,
    )
    event_bus, stop_event = EventBus(name or model.stem), threading.Event()
    session = create_session(config, event_bus, stop_event, save_model=save_and_summarize)
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: stop_event.set())
    with (
        limit_blas_threads(),
        show_status_line(event_bus)
        if sys.stdout.isatty()
        else write_json_lines(event_bus, stop_event),
        open_network_sinks(event_bus, broker_url, metrics_address),
    ):
        session.run()
