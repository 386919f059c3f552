"""Scoring of a DCASE submission from any system."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from oddhum.datasets.filenames import (
    ClipName,
    Section,
    SectionFileName,
    format_decision_file_name,
    parse_clip_name,
    parse_section_file_name,
)
from oddhum.evaluation.clip_tables import (
    Labels,
    read_clip_flags,
    read_clip_values,
    read_labels,
    require_same_clips,
)
from oddhum.evaluation.metrics import LabeledScores, build_scoreboard
from oddhum.evaluation.results import group_by
from oddhum.support.errors import InputError
from oddhum.support.types import BoolArray, StrPath

_logger = logging.getLogger(__name__)


def score_submission(submission: StrPath, *, labels: StrPath | None = None) -> list[dict[str, Any]]:
    """Score a DCASE task 2 submission by the rules of its year.

    Args:
        submission: A directory of anomaly_score_*.csv and optional decision_result_*.csv files.
        labels: An evaluator's ground_truth_data/ directory, or a CSV list. By default the labels
            are read from the clip names.

    Returns:
        The rows of `oddhum metrics --format json`: `machine`, `section` and the metrics. The last
        row has the official `score`, if the year defines one.

    Raises:
        InputError: A file is malformed, or the clips do not match the labels.
    """
    sections = read_submission(
        Path(submission).expanduser(), None if labels is None else Path(labels).expanduser()
    )
    if any(s.rules_year > 2020 and "" in each.domains for s, each in sections.items()):
        _logger.warning(
            "The labels lack domains, which the official score requires. They are in "
            "ground_truth_domain/, next to the evaluator's ground_truth_data/."
        )
    return build_scoreboard(sections)


def read_submission(
    directory: Path, labels_path: Path | None = None
) -> dict[Section, LabeledScores]:
    """Return the scores, decisions and labels of each section."""
    files = _find_score_files(directory)
    labels = read_labels(labels_path) if labels_path else None
    machine_types = {section.machine_type for section in files}
    if labels and len(machine_types) == 1 and list(labels) == [""]:
        labels = {machine_types.pop(): labels[""]}
    return {section: _read_section(section, paths, labels) for section, paths in files.items()}


def _find_score_files(directory: Path) -> dict[Section, list[Path]]:
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory; pass the one with the score files")
    names: dict[Path, SectionFileName] = {
        path: name
        for path in sorted(directory.iterdir())
        if (name := parse_section_file_name(path.name))
    }
    if not names:
        nested = min(
            (path.parent for path in directory.rglob("anomaly_score_*")), default=directory
        )
        hint = "" if nested == directory else f"; did you mean {nested}?"
        raise InputError(
            f"{directory} has no file named anomaly_score_<type>_id_NN.csv or "
            f"anomaly_score_<type>_section_NN_test.csv{hint}"
        )
    # The official baseline writes the files of every year and seed into one directory.
    if len(years := {name.year for name in names.values() if name.year}) > 1:
        raise InputError(f"{directory} mixes the years {sorted(years)}; use a directory per year")
    for paths in group_by(names, lambda path: (names[path].section, names[path].domain)).values():
        if len(paths) > 1:
            raise InputError(
                f"{paths[0]} and {paths[1].name} score the same section; use a directory per run"
            )
    return group_by(names, lambda path: names[path].section)


def _read_section(section: Section, paths: list[Path], labels: Labels | None) -> LabeledScores:
    scores = read_clip_values(paths)
    clips = {name: clip for name in scores if (clip := parse_clip_name(name))}
    if mismatched := [name for name, clip in clips.items() if clip.section != section.name]:
        raise InputError(f"{paths[0]} is named for {section.name}, but lists {mismatched[0]}")
    if labels:
        clips = _select_labels(labels, section, set(scores))
        require_same_clips(paths[0], scores, "the labels", clips)
    if {clip.faulty for clip in clips.values()} != {False, True}:
        raise InputError(
            f"{paths[0]}: every clip needs a label, and both normal and anomaly must occur. "
            "For an evaluation set, pass the official evaluator's ground_truth_data/ as --labels"
        )
    return LabeledScores(
        faulty=np.array([clips[name].faulty for name in scores]),
        domains=np.array([clips[name].domain for name in scores]),
        scores=np.array(list(scores.values())),
        flagged=_read_decisions(paths, list(scores)),
    )


def _select_labels(labels: Labels, section: Section, scored_names: set[str]) -> dict[str, ClipName]:
    if section.machine_type not in labels:
        raise InputError(
            f"the labels have none for {section.machine_type}; in a CSV list, put each machine "
            "type's name on a line of its own above its clips"
        )
    clips = {n: c for n, c in labels[section.machine_type].items() if c.section == section.name}
    if section.rules_year != 2021:
        return clips
    # 2021 has a file per domain, and a submission may contain only one of them.
    domains = {clips[name].domain for name in scored_names & clips.keys()}
    return {name: clip for name, clip in clips.items() if clip.domain in domains}


def _read_decisions(score_paths: list[Path], clip_names: list[str]) -> BoolArray | None:
    paths = [path.with_name(format_decision_file_name(path.name)) for path in score_paths]
    if not all(path.exists() for path in paths):
        return None
    decisions = read_clip_flags(paths)
    require_same_clips(paths[0], decisions, "the scores", clip_names)
    return np.array([decisions[name] for name in clip_names])
