"""The site file: its keys, their defaults, and errors that name the key and the remedy."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from oddhum.monitor.config import (
    DirectoryConfig,
    MicrophoneConfig,
    MonitorConfig,
    SourceConfig,
    UrlConfig,
    parse_duration,
)
from oddhum.monitor.sinks.home_assistant import Topics
from oddhum.support.errors import InputError
lazy from oddhum.monitor.sinks.mqtt import Broker

HEALTHY_CLIP_NAME = "healthy.wav"
_MAX_NAME_LENGTH = 64
_SOURCE_KEYS = ("directory", "microphone", "url")


def _resolve_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).isprintable():
        raise ValueError("expected a path in quotes")
    return Path(info.context or "") / Path(value).expanduser()


def _convert_duration(value: object) -> float:
    return parse_duration(str(value))


def _convert_integer_to_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _validate_name(name: str) -> str:
    if not (name.isprintable() and name.strip(" ./") and len(name) <= _MAX_NAME_LENGTH):
        raise ValueError(f'expected 1 to {_MAX_NAME_LENGTH} printable characters, such as "pump"')
    return name


def _validate_broker_url(url: str) -> str:
    Broker.parse(url)
    return url


RelativePath = Annotated[Path, BeforeValidator(_resolve_path)]
Seconds = Annotated[float, BeforeValidator(_convert_duration), Field(gt=0)]
Text = Annotated[str, BeforeValidator(_convert_integer_to_text)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True)


class MachineConfig(_Table):
    """One `[[machine]]` table. docs/service.md describes the keys."""

    name: Annotated[str, AfterValidator(_validate_name)]
    model: RelativePath
    directory: RelativePath | None = None
    microphone: Text | None = None
    url: Annotated[str, AfterValidator(lambda url: UrlConfig(url).url)] | None = Field(
        None, repr=False
    )
    sample_rate: int | None = Field(None, gt=0)
    channel: Text = "0"
    learn_seconds: Seconds = Field(1200, alias="learn")
    window_seconds: Seconds | None = Field(None, alias="window")
    max_stop_seconds: Seconds | None = Field(None, alias="max_stop")
    stale_seconds: Seconds = Field(900, alias="stale_after")
    disk_cap_mb: float = Field(200, alias="disk_cap", ge=0)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if sum(getattr(self, key) is not None for key in _SOURCE_KEYS) != 1:
            raise ValueError(f"set exactly one of the keys {', '.join(_SOURCE_KEYS)}")
        return self

    @property
    def slug(self) -> str:
        """The name as a directory name, which is also its MQTT topic level."""
        return Topics(self.name).slug

    def create_monitor_config(self, state_directory: Path) -> MonitorConfig:
        source: SourceConfig
        if self.directory:
            source = DirectoryConfig(self.directory)
        elif self.url:
            source = UrlConfig(self.url)
        else:
            device = self.microphone or None
            source = MicrophoneConfig(int(device) if device and device.isdecimal() else device)
        return MonitorConfig(
            model_path=self.model,
            source=source,
            state_directory=state_directory,
            sample_rate=self.sample_rate,
            learn_seconds=None if self.model.exists() else self.learn_seconds,
            window_seconds=self.window_seconds,
            channel=self.channel,
            max_stop_seconds=self.max_stop_seconds,
            max_disk_bytes=self.disk_cap_mb * 1e6,
            healthy_clip_path=state_directory / HEALTHY_CLIP_NAME,
        )

    def describe_source(self) -> str:
        """Describe the source, without the parts of a URL that may hold credentials."""
        if self.url:
            return UrlConfig(self.url).display_name
        if self.directory:
            return f"Directory {self.directory.name}"
        return f"Microphone {self.microphone}"


class SiteConfig(_Table):
    """The whole site file. docs/service.md describes the keys."""

    name: str = "Site"
    state_directory: RelativePath = Field(alias="state")
    base_url: str | None = Field(None, pattern=r"^https?://[^\s/@]+/?$")
    mqtt: Annotated[str, AfterValidator(_validate_broker_url)] | None = Field(None, repr=False)
    notify: list[str] = Field([], repr=False)
    window_retention_seconds: Seconds = Field(7 * 86_400, alias="window_retention")
    history_retention_seconds: Seconds = Field(730 * 86_400, alias="history_retention")
    machines: list[MachineConfig] = Field(alias="machine", min_length=1)

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        # Some file systems ignore case, and each machine has a directory.
        slugs = [machine.slug.casefold() for machine in self.machines]
        for index, machine in enumerate(self.machines):
            if slugs[index] in slugs[:index]:
                raise ValueError(f"two machines have the name {machine.name!r}; rename one")
        return self

    @model_validator(mode="after")
    def _validate_state_directory(self) -> Self:
        """Stored recordings must not be scored as input."""
        for machine in self.machines:
            directory = machine.directory
            if directory and self.state_directory.resolve().is_relative_to(directory.resolve()):
                raise ValueError(
                    f"key 'state' is inside the directory of machine {machine.name!r}; set it to "
                    "a path outside"
                )
        return self


def load_config(path: Path) -> SiteConfig:
    """Read a site file. Relative paths in it are relative to its directory.

    Raises:
        InputError: The file is not a valid site file. The message quotes no URL.
    """
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"no such site file: {path}; to see an example, use --demo") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    document = {"state": f"{path.name}.state"} | document
    try:
        return SiteConfig.model_validate(document, context=path.absolute().parent)
    except ValidationError as error:
        messages = [f"{path}: {_describe_error(details, document)}" for details in error.errors()]
        raise InputError("\n".join(messages)) from None


def _describe_error(details: ErrorDetails, document: dict[str, Any]) -> str:
    location, context = list(details["loc"]), ""
    table: type[_Table] = SiteConfig
    match location:
        case ["machine", int(index), *location] if isinstance(document["machine"][index], dict):
            name = document["machine"][index].get("name")
            table, context = MachineConfig, f"machine {repr(name) if name else index + 1}: "
        case ["machine", *_]:
            return "key 'machine': add a [[machine]] table, in double brackets, for each machine"
    if not location:
        return f"{context}{details['ctx']['error']}"
    key = str(location[0])
    match details["type"]:
        case "missing":
            remedy = f'is missing; add a line {key} = "..."'
        case "extra_forbidden":
            remedy = f"is unknown; {_suggest_key(key, table)}"
        case "value_error":
            remedy = f"is invalid: {details['ctx']['error']}"
        case _:
            remedy = f"is invalid: {details['msg'].replace('Input', 'it')}"
    return f"{context}key {key!r} {remedy}"


def _suggest_key(key: str, table: type[_Table]) -> str:
    if key in _get_keys(SiteConfig):
        return "move it above the first [[machine]]"
    if matches := get_close_matches(key, _get_keys(table), 1):
        return f"did you mean {matches[0]!r}?"
    return f"the keys are {', '.join(_get_keys(table))}"


def _get_keys(table: type[_Table]) -> list[str]:
    return [field.alias or name for name, field in table.model_fields.items()]
