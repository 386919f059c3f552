"""Jinja filters for pages that show rows, file names and embedded media."""

from base64 import b64encode
from datetime import datetime
from pathlib import PurePath

from oddhum.support.text import escape_control_characters, format_count

_TIME_UNITS = ((3 * 3600, 3600, "h"), (600, 60, "min"), (0, 1, "s"))


def select_time_unit(seconds: float) -> tuple[int, str]:
    """Return the length in seconds and the symbol of a suitable unit for a duration."""
    return next((length, symbol) for minimum, length, symbol in _TIME_UNITS if seconds >= minimum)


def format_duration(seconds: float) -> str:
    unit_seconds, symbol = select_time_unit(seconds)
    return f"{round(seconds / unit_seconds, 1):,g}\N{NO-BREAK SPACE}{symbol}"


def format_timestamp(timestamp: datetime) -> str:
    return timestamp.strftime("%Y-%m-%d %H:%M:%S %Z")


def encode_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def capitalize_sentence(text: str) -> str:
    """Capitalize the first letter only. Jinja's `capitalize` would turn dB into db."""
    return escape_control_characters(text[:1].upper() + text[1:])


def split_path(file: str) -> tuple[str, str]:
    """Return the directory, with its trailing separator, and the base name."""
    name = PurePath(file).name
    return file.removesuffix(name), name


TEMPLATE_FILTERS = frozendict(
    data_url=encode_data_url,
    escape_controls=escape_control_characters,
    format_count=format_count,
    format_duration=format_duration,
    format_timestamp=format_timestamp,
    sentence=capitalize_sentence,
    split_path=split_path,
)
