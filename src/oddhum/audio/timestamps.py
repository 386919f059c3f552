"""The start time of a recording, from its path or from a metadata field."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath

_DATE_AND_TIME = re.compile(
    r"""
    (?<!\d) (?P<year>20\d\d) (?P<date_separator>[-_.:/ ]?) (?P<month>\d\d) (?P=date_separator)
    (?P<day>\d\d)
    (?P<infix> | \D | \D[^/]{0,40}?\D )
    (?: (?P<hour>\d\d) (?P<minute>\d\d) (?P<second>\d\d)
      | (?<=T) (?P<iso_hour>\d\d) (?P<iso_minute>\d\d)
      | (?<!\d) (?P<separated_hour>\d\d?) (?P<time_separator>[-_.:h ]) (?P<separated_minute>\d\d)
        (?: (?: (?P=time_separator) | m ) (?P<separated_second>\d\d) | (?! (?:\D\d\d){2} ) )
    )
    (?: [.,] (?P<fraction>\d{1,9}) | (?P<milliseconds>\d{3}) )? (?!\d) [ms]?
    (?: [\s_]? (?P<meridiem>[AP]M) (?![a-z]) )?
    (?: [\s_]? (?P<utc>Z|UTC|GMT) (?![a-z]) )?
    (?P<offset> [-+] (?:0\d|1[0-4]) [-:]? (?:00|30|45) (?!\d) | (?<=UTC|GMT) [-+] 1?\d (?!\d) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Portable recorders write YYMMDD_HHMMSS.
_SHORT_YEAR = re.compile(r"(?<!\d)(?=[1-3]\d[01]\d[0-3]\d[-_T]\d{6}(?!\d))")
# Unix time from 2014 to 2039, in seconds or milliseconds.
_UNIX_TIME = re.compile(r"(?<![^\W_])((?:1[4-9]|2[01])\d{8})\.?(\d{3})?\d{0,3}(?![^\W_])")
_PATH_PART_COUNT = 4  # as in 2027/01/05/083000.wav


def parse_timestamp(text: str) -> datetime | None:
    """The last date and time in `text`, year first. It is local time unless it names a zone."""
    times = map(_convert_match, reversed(list(_DATE_AND_TIME.finditer(text))))
    return next(filter(None, times), None)


def parse_path_timestamp(path: PurePath) -> datetime | None:
    """The time stamp in a file's name, time zone aware. Its directories may supply the date."""
    if timestamp := parse_timestamp(path.name):
        return timestamp
    if match := _UNIX_TIME.search(path.stem):
        return datetime.fromtimestamp(float(f"{match[1]}.{match[2] or 0}"), UTC)
    if timestamp := parse_timestamp(_SHORT_YEAR.sub("20", path.name)):
        return timestamp
    directory = "/".join(path.parts[-_PATH_PART_COUNT:-1])
    match = _DATE_AND_TIME.search(f"{directory}/{path.name}")
    # A time in a directory's name is that of a whole run, and 000123.wav is a counter.
    if match and match.end("infix") > len(directory) and not path.name.startswith("000"):
        return _convert_match(match)
    return None


def _convert_match(match: re.Match[str]) -> datetime | None:
    fields = match.groupdict()
    hour, minute, second = (
        int(fields[name] or fields.get(f"iso_{name}") or fields[f"separated_{name}"] or 0)
        for name in ("hour", "minute", "second")
    )
    if meridiem := match["meridiem"]:
        hour = hour % 12 + 12 * (meridiem.upper() == "PM")
    try:
        timestamp = datetime(
            int(match["year"]), int(match["month"]), int(match["day"]), hour, minute, second
        ).replace(tzinfo=_get_time_zone(match))
    except ValueError:
        return None
    timestamp += timedelta(seconds=float(f"0.{match['fraction'] or match['milliseconds'] or 0}"))
    return timestamp if timestamp.tzinfo else timestamp.astimezone()


def _get_time_zone(match: re.Match[str]) -> tzinfo | None:
    offset = match["offset"] or ""
    # Outside ISO 8601, the -0100 in 20270105_083000-0100 is a counter.
    is_iso = match["infix"].upper() == "T" or ":" in offset
    if not offset or (offset[0] == "-" and not is_iso and not match["utc"]):
        return UTC if match["utc"] else None
    digits = re.sub(r"\D", "", offset)
    shift = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-shift if offset[0] == "-" else shift)
