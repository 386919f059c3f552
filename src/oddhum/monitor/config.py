"""The configuration of one machine's monitor."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from oddhum.monitor.defaults import DEFAULT_DISK_CAP_MB
from oddhum.support.errors import InputError

type PathArgument = str | os.PathLike[str]

_UNIT_SECONDS = frozendict({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400})
_URL_SCHEMES = "rtsp", "rtsps", "http", "https"


@dataclass(frozen=True)
class MicrophoneConfig:
    """`device` is an index, part of a device name, or None for the default input."""

    device: int | str | None = None


@dataclass(frozen=True)
class DirectoryConfig:
    path: Path


@dataclass(frozen=True)
class StdinConfig:
    file_descriptor: int = 0


@dataclass(frozen=True, repr=False)
class UrlConfig:
    """An RTSP or HTTP stream. Neither `repr` nor an error message includes `url`.

    Raises:
        InputError: `url` is malformed or has another scheme.
    """

    url: str

    def __post_init__(self) -> None:
        with suppress(ValueError):
            parts = urlsplit(self.url)
            # A later "@" means that an unescaped password has been taken for the host and port.
            is_ambiguous = "@" in parts.path + parts.query + parts.fragment
            has_address = parts.hostname and parts.port != 0
            if parts.scheme in _URL_SCHEMES and has_address and not is_ambiguous:
                return
        raise InputError(
            "expected a stream URL of the form rtsp[s]:// or http[s]://[USER[:PASSWORD]@]HOST"
            '[:PORT]/PATH; percent-encode any "@" in the path and "/", "?" or "#" in the password'
        )

    def __repr__(self) -> str:
        return f"<UrlConfig {self.display_name}>"

    @property
    def display_name(self) -> str:
        """The scheme, host and port. Cameras also take credentials in the path and the query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


type SourceConfig = MicrophoneConfig | DirectoryConfig | StdinConfig | UrlConfig


@dataclass(frozen=True, kw_only=True)
class MonitorConfig:
    """What to monitor, and where to store the results.

    Attributes:
        state_directory: Holds the alarm audio and the list of processed files.
        sample_rate: The rate of a microphone, or of input that does not state its own, in Hz.
        learn_seconds: If `model_path` does not exist, first fit it on this much signal, with
            `window_seconds` and the `channel` specification.
        max_stop_seconds: Raise an alarm when the machine has been stopped for this long.
        record_directory: Where to save every scored or stopped window, if anywhere.
        max_disk_bytes: The size limit of the alarm audio, and that of `record_directory`.
        healthy_clip_path: A WAV file to keep overwriting with a recent healthy window.
    """

    model_path: Path
    source: SourceConfig
    state_directory: Path
    sample_rate: int | None = None
    learn_seconds: float | None = None
    window_seconds: float | None = None
    channel: str = "0"
    max_stop_seconds: float | None = None
    record_directory: Path | None = None
    max_disk_bytes: float = DEFAULT_DISK_CAP_MB * 1e6
    healthy_clip_path: Path | None = None


def create_config(
    model: PathArgument,
    *,
    microphone: bool | int | str,
    folder: PathArgument | None,
    url: str | None,
    stdin: bool,
    sample_rate: int | None,
    learn: str | float | None,
    window: float | None,
    channel: int | str,
    max_stop: str | float | None,
    record: PathArgument | None,
    state: PathArgument | None,
    disk_cap: float,
) -> MonitorConfig:
    """Convert the options that `oddhum watch` and `oddhum.watch` share.

    Raises:
        InputError: There is not exactly one source, or an option is invalid.
    """
    sources: list[SourceConfig] = [StdinConfig()] if stdin else []
    if microphone is not False:
        device = int(microphone) if str(microphone).isdecimal() else microphone
        sources.append(MicrophoneConfig(None if device is True else device))
    if folder is not None:
        sources.append(DirectoryConfig(Path(folder).expanduser()))
    if url is not None:
        sources.append(UrlConfig(url))
    if len(sources) != 1:
        raise InputError("give one source: --microphone [DEVICE], --folder DIR, --url or --stdin")
    if learn is None and (window is not None or str(channel) != "0"):
        raise InputError("--window and --channel go with --learn; a model stores its own")
    model_path = Path(model).expanduser()
    return MonitorConfig(
        model_path=model_path,
        source=sources[0],
        state_directory=Path(state or f"{model_path}.watch").expanduser(),
        sample_rate=sample_rate,
        learn_seconds=None if learn is None else parse_duration(str(learn)),
        window_seconds=window,
        channel=str(channel),
        max_stop_seconds=None if max_stop is None else parse_duration(str(max_stop)),
        record_directory=None if record is None else Path(record).expanduser(),
        max_disk_bytes=disk_cap * 1e6,
    )


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as "90s", "20m", "2h" or "7d".

    Raises:
        InputError: `text` is not a number with an optional unit.
    """
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", text)
    if not match or match[2] not in _UNIT_SECONDS:
        raise InputError(f"expected a duration such as 90s, 20m or 2h, got {text!r}")
    return float(match[1]) * _UNIT_SECONDS[match[2]]
