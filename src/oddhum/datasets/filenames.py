"""Parsers for the file and directory names of the DCASE and MIMII data sets."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# The year that introduced a set of DCASE scoring rules. Those of 2022 still apply in 2026.
type RulesYear = Literal[2020, 2021, 2022]

DOMAINS = ("source", "target")
_CLIP_PATTERN = re.compile(
    r"(?:(?P<leading_label>normal|anomaly)_)?(?P<section>(?:id|section)_\d+)"
    r"(?:_(?P<domain>source|target))?(?:_(?:train|test))?(?:_(?P<label>normal|anomaly))?"
    r"_\d+(?:[_.].*)?",
    re.ASCII | re.DOTALL,
)
# The official baseline puts `DCASE<year>T2` before the machine type, and a seed and a tag last.
_SECTION_FILE_PATTERN = re.compile(
    r"(?:DCASE(?P<year>\d{4})T2)?(?P<machine_type>.+?)_(?P<unit>id|section)_(?P<number>\d+)"
    r"(?:_(?P<domain>source|target))?(?:_.*)?\.(?i:csv)",
    re.ASCII,
)
_SNR_PATTERN = re.compile(
    r"(?P<minus>min|-)?(?P<magnitude>\d{1,3})_?dB(?:_(?P<machine_type>.+))?", re.ASCII
)


@dataclass(frozen=True)
class ClipName:
    """`section` is such as "id_02" or "section_00". An evaluation set omits the other fields."""

    section: str
    domain: str = ""
    faulty: bool | None = None


@dataclass(frozen=True)
class Section:
    """One machine of a DCASE set. `name` is such as "id_02" or "section_00"."""

    machine_type: str
    name: str
    rules_year: RulesYear


@dataclass(frozen=True)
class SectionFileName:
    """The name of a score or ground-truth file. `domain` and `year` are optional parts of it."""

    section: Section
    domain: str = ""
    year: int | None = None


def parse_clip_name(name: str) -> ClipName | None:
    """Parse a DCASE clip name of any year, with or without its suffix."""
    match = _CLIP_PATTERN.fullmatch(name)
    if not match or (match["leading_label"] and match["label"]):
        return None
    label = match["leading_label"] or match["label"]
    return ClipName(match["section"], match["domain"] or "", label == "anomaly" if label else None)


def infer_section(machine_type: str, name: str, *, has_separate_domains: bool) -> Section:
    """Infer the rules: only 2020 has ids, and only 2021 has a test set for each domain."""
    if name.startswith("id"):
        return Section(machine_type, name, 2020)
    return Section(machine_type, name, 2021 if has_separate_domains else 2022)


def parse_section_file_name(name: str, prefix: str = "anomaly_score_") -> SectionFileName | None:
    """Parse `<prefix><machine type>_<section>….csv`. A year in the name decides the rules."""
    match = name.startswith(prefix) and _SECTION_FILE_PATTERN.fullmatch(name, len(prefix))
    if not match:
        return None
    year, domain = int(match["year"]) if match["year"] else None, match["domain"] or ""
    # The baseline writes `section_01` for the clips of 2020's `id_01`.
    unit = "id" if year == 2020 else match["unit"]
    section = infer_section(
        match["machine_type"],
        f"{unit}_{match['number']}",
        has_separate_domains=year == 2021 if year else bool(domain),
    )
    return SectionFileName(section, domain, year)


def format_score_file_name(section: Section, domain: str) -> str:
    """Return the name of the submission file for the clips of `section` in `domain`."""
    suffix = {2020: "", 2021: f"_{domain}_test", 2022: "_test"}[section.rules_year]
    return f"anomaly_score_{section.machine_type}_{section.name}{suffix}.csv"


def format_decision_file_name(score_file_name: str) -> str:
    return score_file_name.replace("anomaly_score", "decision_result", 1)


def parse_mimii_path(directory: Path) -> tuple[str, int | None]:
    """Return the machine type and the SNR in dB that the parents of an `id_XX` directory name."""
    if not re.fullmatch(r"id_\d+", directory.name):
        return "", None
    machine_type = directory.parent.name
    match = _SNR_PATTERN.fullmatch(machine_type) or _SNR_PATTERN.fullmatch(
        directory.parent.parent.name
    )
    if not match:
        return machine_type, None
    sign = -1 if match["minus"] else 1
    return match["machine_type"] or machine_type, sign * int(match["magnitude"])
