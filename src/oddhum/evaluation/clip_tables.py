"""Readers of DCASE CSV files: one number per clip, label lists and ground-truth directories."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from oddhum.audio.sources import has_audio_suffix
from oddhum.datasets.filenames import DOMAINS, ClipName, parse_clip_name, parse_section_file_name
from oddhum.support.errors import InputError
from oddhum.support.tables import read_cells

# By machine type, then by clip name without suffix. The type is "" if a list names none.
type Labels = dict[str, dict[str, ClipName]]

_LABEL_WORDS = frozendict(normal=False, anomaly=True, abnormal=True, false=False, true=True)
_LABEL_DIRECTORY, _DOMAIN_DIRECTORY = "ground_truth_data", "ground_truth_domain"


def read_clip_values(paths: Iterable[Path]) -> dict[str, float]:
    """Return the number of each clip. Lines above the first clip of a file are a header.

    Raises:
        InputError: A row is not a clip name and a finite number, or a clip occurs twice.
    """
    values: dict[str, float] = {}
    for path in paths:
        lines = read_cells(path)
        start = next((n for n, cells in lines.items() if any(map(_is_recording, cells))), None)
        if start is None:
            raise InputError(f"{path} lists no clips; rows must be `<clip>.wav,<number>`")
        rows = {line: cells for line, cells in lines.items() if line >= start}
        decimal_mark = "." if any("." in cells[-1] for cells in rows.values()) else ","
        for line, cells in rows.items():
            location, name = f"{path}, line {line}", _get_clip_stem(cells[0])
            value = _parse_float(cells[-1].replace(decimal_mark, "."))
            if len(cells) != 2 or not parse_clip_name(name) or not math.isfinite(value):
                raise InputError(f"{location}: expected a clip's name and a number, got {cells}")
            if name in values:
                raise InputError(f"{location}: {cells[0]} occurs twice; keep one row per clip")
            values[name] = value
    return values


def read_clip_flags(paths: list[Path]) -> dict[str, bool]:
    """Like `read_clip_values`, for files whose numbers must be 0 or 1."""
    values = read_clip_values(paths)
    if invalid := {name: value for name, value in values.items() if value not in (0, 1)}:
        name = min(invalid)
        raise InputError(f"{paths[0]}: expected 0 or 1 for {name}, got {invalid[name]:g}")
    return {name: value == 1 for name, value in values.items()}


def require_same_clips(
    path: Path, actual: Iterable[str], source: str, expected: Iterable[str]
) -> None:
    """Raise InputError unless `path` lists exactly the clips of `source`."""
    if missing := set(expected) - set(actual):
        raise InputError(f"{path} lacks {len(missing)} of the clips in {source}: {min(missing)}")
    if extra := set(actual) - set(expected):
        raise InputError(f"{path} has {len(extra)} clips not in {source}, such as {min(extra)}")


def read_labels(path: Path) -> Labels:
    """Read an evaluator's ground_truth_data/ directory, or a list such as eval_data_list.csv."""
    return _read_ground_truth(path.resolve()) if path.is_dir() else _read_label_list(path)


def _read_ground_truth(directory: Path) -> Labels:
    """Since 2022, clip names omit the domain, and a sibling directory has it as 0 or 1."""
    if (directory / _LABEL_DIRECTORY).is_dir():
        directory /= _LABEL_DIRECTORY
    if directory.name == _DOMAIN_DIRECTORY:
        raise InputError(f"{directory} contains domains; pass {_LABEL_DIRECTORY} as --labels")
    labels: Labels = defaultdict(dict)
    for path in sorted(directory.iterdir()):
        if not (file_name := parse_section_file_name(path.name, "ground_truth_")):
            continue
        faulty = read_clip_flags([path])
        domains = dict.fromkeys(faulty, file_name.domain)
        if (domain_path := directory.parent / _DOMAIN_DIRECTORY / path.name).exists():
            domains = {name: DOMAINS[flag] for name, flag in read_clip_flags([domain_path]).items()}
            require_same_clips(domain_path, domains, str(path), faulty)
        section = file_name.section
        labels[section.machine_type] |= {
            name: ClipName(section.name, domains[name], faulty[name]) for name in faulty
        }
    if not labels:
        raise InputError(f"{directory} has no file named ground_truth_<type>_section_NN_test.csv")
    return dict(labels)


def _read_label_list(path: Path) -> Labels:
    """A row has a clip with its original name, its label, or both.

    A line of one word is the machine type of the rows below it.
    """
    labels: Labels = defaultdict(dict)
    machine_type = ""
    for line, cells in read_cells(path).items():
        stems = map(_get_clip_stem, cells)
        clips = {name: clip for name in stems if (clip := parse_clip_name(name))}
        if not clips:
            if len(cells) == 1 and re.fullmatch(r"\w[\w-]*", cells[0]):
                machine_type = cells[0]
            continue
        # A submission uses the name without a label.
        name = min(clips, key=lambda name: clips[name].faulty is not None)
        faulty = {*(clip.faulty for clip in clips.values()), *map(_parse_label, cells)} - {None}
        if name in labels[machine_type]:
            raise InputError(
                f"{path}, line {line}: {name} occurs twice. If the machine types differ, "
                "put each type's name on a line of its own above its clips"
            )
        if len(faulty) != 1:
            raise InputError(
                f"{path}, line {line}: expected a clip with one label (0, 1 or its original "
                f"name), got {cells}"
            )
        domain = max(clip.domain for clip in clips.values())
        labels[machine_type][name] = ClipName(clips[name].section, domain, faulty.pop())
    if not labels:
        raise InputError(f"{path} lists no clips; rows must be such as `id_01_00000000.wav,0`")
    return dict(labels)


def _get_clip_stem(cell: str) -> str:
    """Strip directories and an alphabetic suffix. Attributes such as `vel_1.5` contain dots."""
    path = PureWindowsPath(cell)
    return path.stem if path.suffix[1:].isalpha() else path.name


def _is_recording(cell: str) -> bool:
    return parse_clip_name(_get_clip_stem(cell)) is not None or has_audio_suffix(Path(cell))


def _parse_label(cell: str) -> bool | None:
    value = _parse_float(cell.replace(",", "."))
    return value == 1 if value in (0, 1) else _LABEL_WORDS.get(cell.lower())


def _parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
