"""The result files of an experiment."""

import json
import math
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

from oddhum.datasets.filenames import format_decision_file_name, format_score_file_name
from oddhum.evaluation.experiment import Experiment
from oddhum.evaluation.results import THRESHOLD_METRICS, Result
from oddhum.evaluation.statistics import compute_auc_interval
from oddhum.evaluation.tables import build_tables
from oddhum.jobs.runner import get_dependency_versions
from oddhum.support.atomic_write import PNG_FILE, FileKind, resolve_output_path, write_files_atomic
from oddhum.support.errors import InputError
from oddhum.support.tables import escape_markdown, format_csv, format_csv_records

_RESULT_KEY = ("machine", "method", "rank", "seed")
_RESULT_VALUES = ("auc", "pauc", "auc_low", "auc_high", "auc_source", "auc_target")
_SCORE_KEY = (*_RESULT_KEY, "fold", "file")
_SCORE_VALUES = ("domain", "faulty", "score", "verdict")

_SETTINGS_NAME = "settings.json"
_TABLE_FILE = FileKind("a table from `oddhum evaluate`", ",".join(_RESULT_KEY).encode())
_SUBMISSION_FILE = FileKind("a DCASE submission file", rb"\w*(id|section)_\d+_[^\n]*,")
_FILE_KINDS = frozendict(
    {
        "results.csv": _TABLE_FILE,
        "scores.csv": _TABLE_FILE,
        "results.md": FileKind(
            "a summary from `oddhum evaluate`", rb"# Results\s+## (Each machine|Notes)"
        ),
        "roc.png": PNG_FILE,
        _SETTINGS_NAME: FileKind("the settings of `oddhum evaluate`", rb'\{\s*"methods":'),
    }
)


def validate_output_directory(directory: Path) -> None:
    """Raise InputError if a result file would replace a file of another kind."""
    for name, kind in _FILE_KINDS.items():
        resolve_output_path(directory / name, kind)


def write_outputs(experiment: Experiment, directory: Path, roc_png: bytes | None = None) -> None:
    """Replace all result files or none, then delete those that only the previous run wrote."""
    results = experiment.results
    files: dict[str, str | bytes] = {
        "results.csv": _format_unique_rows(
            _iterate_metric_rows(results), _RESULT_KEY, _RESULT_VALUES + THRESHOLD_METRICS
        ),
        "scores.csv": _format_unique_rows(_iterate_score_rows(results), _SCORE_KEY, _SCORE_VALUES),
        "results.md": _format_markdown(experiment),
    }
    if roc_png:
        files["roc.png"] = roc_png
    if experiment.config.folds is None:
        files |= {**_format_submission(result) for result in results}
    stale_names = _read_previous_file_names(directory) - files.keys()
    settings = _describe_settings(experiment) | {"files": list(files)}
    files[_SETTINGS_NAME] = json.dumps(settings, indent=2) + "\n"
    write_files_atomic(
        (directory / name, content, _get_file_kind(name)) for name, content in files.items()
    )
    for name in stale_names:
        _delete_stale_file(directory, name)


def _get_file_kind(name: str) -> FileKind:
    return _FILE_KINDS.get(name, _SUBMISSION_FILE)


def _iterate_metric_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        for seed, metrics in result.metrics_by_seed.items():
            ranks = {run.scores.rank for run in result.runs if run.seed == seed}
            row = _get_row_key(result, ranks.pop() if len(ranks) == 1 else result.rank, seed)
            if metrics:
                interval = compute_auc_interval(metrics["auc"], *result.count_test_clips())
                row["auc_low"], row["auc_high"] = interval
            yield row | metrics


def _iterate_score_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        for run in result.runs:
            scores, verdicts = run.scores.values.tolist(), run.scores.verdicts
            for index, clip in enumerate(run.clips):
                yield _get_row_key(result, run.scores.rank, run.seed) | {
                    "fold": run.fold,
                    "file": clip.name,
                    "domain": clip.domain,
                    "faulty": None if clip.faulty is None else int(clip.faulty),
                    "score": None if math.isnan(scores[index]) else scores[index],
                    "verdict": verdicts[index] if verdicts else None,
                }


def _get_row_key(result: Result, rank: object, seed: int) -> dict[str, Any]:
    return {"machine": result.machine.name, "method": result.method, "rank": rank, "seed": seed}


def _format_unique_rows(
    rows: Iterable[dict[str, Any]], key_columns: Sequence[str], value_columns: Sequence[str]
) -> str:
    """An elbow at a rank that was also requested would duplicate that rank's rows."""
    rows_by_key = {tuple(row[column] for column in key_columns): row for row in rows}
    return format_csv_records([*key_columns, *value_columns], rows_by_key.values())


def _format_markdown(experiment: Experiment) -> str:
    blocks = ["# Results", *(table.format_markdown() for table in build_tables(experiment))]
    if experiment.notes:
        blocks += ["## Notes", "\n".join(f"- {escape_markdown(note)}" for note in experiment.notes)]
    return "\n\n".join(blocks) + "\n"


def _format_submission(result: Result) -> dict[str, str]:
    """Return the DCASE score and decision files of the first seed, by relative path."""
    section, run = result.machine.section, result.runs[0]
    if section is None:
        return {}
    scores, flagged = run.scores.imputed_values.tolist(), run.scores.flagged
    rows_by_file: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for index, clip in enumerate(run.clips):
        file_name = format_score_file_name(section, clip.domain)
        clip_name = PurePosixPath(clip.name).name
        rows_by_file[file_name].append((clip_name, scores[index]))
        if flagged is not None and section.rules_year > 2020:
            decision = int(flagged[index])
            rows_by_file[format_decision_file_name(file_name)].append((clip_name, decision))
    variant = result.method + (f"-{result.rank}" if result.rank else "")
    # A tree may contain the sets of several years, whose machines have the same names.
    directory = PurePosixPath("submission", variant, result.machine.name).parents[1]
    return {str(directory / name): format_csv(rows) for name, rows in rows_by_file.items()}


def _describe_settings(experiment: Experiment) -> dict[str, object]:
    machines = {result.machine.name: result.machine for result in experiment.results}
    return {
        **asdict(experiment.config),
        "versions": {**get_dependency_versions(), "python": platform.python_version()},
        "platform": platform.platform(),
        "machines": {
            name: {"path": str(each.path), "train": len(each.train), "test": len(each.test)}
            for name, each in machines.items()
        },
    }


def _read_previous_file_names(directory: Path) -> set[str]:
    try:
        return set(map(str, json.loads((directory / _SETTINGS_NAME).read_bytes())["files"]))
    except FileNotFoundError, KeyError, TypeError, ValueError:
        return set()


def _delete_stale_file(directory: Path, name: str) -> None:
    """Delete only a file inside `directory` that could also be replaced."""
    with suppress(InputError, OSError):
        path = resolve_output_path(directory / name, _get_file_kind(name))
        if path.is_relative_to(directory.resolve()):
            path.unlink()
            path.parent.rmdir()  # fails unless the directory is empty
