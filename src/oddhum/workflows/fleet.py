"""`oddhum.fleet`: one model per machine directory."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oddhum.audio.sources import find_audio_files
from oddhum.detectors.registry import DEFAULT_METHOD, Method, Rank
from oddhum.jobs.executors import open_worker_pool
from oddhum.jobs.runner import Job, JobRunner
from oddhum.model.editing import edit_model_file, get_backup_path
from oddhum.model.fitting import fit
from oddhum.model.model import Model, load
from oddhum.scoring.results import DEFAULT_FALSE_ALARM_RATE
from oddhum.support.atomic_write import FileKind, resolve_output_path, write_atomic
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import StrPath

_MANIFEST_NAME = "fleet.json"
_MANIFEST_FILE = FileKind("a manifest from `oddhum fleet`", rb'\{\s*"model_inputs":')

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FleetModel:
    """The outcome for one machine.

    Attributes:
        path: The model file.
        model: Its model, or None if there is an `error`.
        is_new: False if the recordings and options are unchanged, so that the file was kept.
    """

    path: Path
    model: Model | None = None
    is_new: bool = False
    error: InputError | None = None


def fit_fleet(
    directory: StrPath,
    *,
    out: StrPath,
    method: Method = DEFAULT_METHOD,
    rank: Rank = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    channel: int | str = 0,
    sample_rate: int | None = None,
    window: float | None = None,
    shaft_rpm: float | None = None,
    bearing: str | Sequence[float] | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, FleetModel]:
    """Fit `out/NAME.oddhum` on the healthy recordings in each `directory/NAME`.

    A model whose recordings and options are unchanged is kept, with any later update,
    calibration or label. A model that is replaced is copied to `NAME.oddhum.previous`.
    `scheduler` is the address of a Dask scheduler, and the other options are those of `fit`.

    Returns:
        The outcome for each NAME. Invalid input fails only its own machine.

    Raises:
        InputError: `directory` has no subdirectory with recordings.
    """
    options = {
        "method": method,
        "rank": rank,
        "false_alarm_rate": false_alarm_rate,
        "channel": str(channel),
        "sample_rate": sample_rate,
        "window": window,
        "shaft_rpm": shaft_rpm,
        "bearing": bearing,
        "seed": seed,
    }
    recordings = _find_recordings(Path(directory).expanduser())
    output_directory = Path(out).expanduser()
    paths = {name: output_directory / f"{name}.oddhum" for name in recordings}
    # Unlike the job cache, the manifest survives an upgrade, or a copy of the recordings.
    manifest_path = output_directory / _MANIFEST_NAME
    manifest = _read_manifest(manifest_path)
    with open_worker_pool(scheduler) as pool:
        runner = JobRunner(output_directory / "cache", pool, progress)
        inputs = _describe_inputs(recordings, options, runner)
        fit_jobs = {
            name: Job(fit, {"audio": files, **options}, files)
            for name, files in recordings.items()
            if manifest.get(name) != inputs[name] or not paths[name].exists()
        }
        runner.run_jobs(fit_jobs.values(), "Fitting")

    outcomes = {}
    for name, path in paths.items():
        try:
            if name in fit_jobs:
                _save_model(model := runner.get_result(fit_jobs[name]), path)
                manifest[name] = inputs[name]
                _write_manifest(manifest_path, manifest)
            else:
                model = load(path)
            outcomes[name] = FleetModel(path, model, is_new=name in fit_jobs)
        except InputError as error:
            outcomes[name] = FleetModel(path, error=error)
    return outcomes


def hash_recordings(files: tuple[Path, ...]) -> str:
    """Return a digest of the contents of the readable `files`, whatever their names and dates."""
    digests = []
    for path in files:
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _find_recordings(directory: Path) -> dict[str, tuple[Path, ...]]:
    if not directory.is_dir():
        raise InputError(f"no such directory: {directory}")
    recordings = {
        child.name: files
        for child in sorted(directory.resolve().iterdir())
        if child.is_dir()
        and not child.name.startswith(".")
        and (files := tuple(find_audio_files(child)))
    }
    if not recordings:
        raise InputError(f"{directory} must have a directory of healthy recordings per machine")
    return recordings


def _describe_inputs(
    recordings: Mapping[str, tuple[Path, ...]], options: Mapping[str, object], runner: JobRunner
) -> dict[str, object]:
    """Return each machine's manifest entry, as it would be read back from JSON."""
    jobs = {
        name: Job(hash_recordings, {"files": files}, files) for name, files in recordings.items()
    }
    runner.run_jobs(jobs.values(), "Hashing recordings")
    # Unset options are omitted, so that one added by a later release does not cause a refit.
    set_options = {name: value for name, value in options.items() if value is not None}
    json_options = json.loads(json.dumps(set_options, default=str))
    return {name: {"sha256": runner.get_result(job), **json_options} for name, job in jobs.items()}


def _save_model(model: Model, path: Path) -> None:
    if not path.exists():
        model.save(path)
        return
    edit_model_file(path, path, lambda _: model)
    _logger.info("Replaced %s. The previous model is %s.", path, get_backup_path(path))


def _read_manifest(path: Path) -> dict[str, object]:
    try:
        return dict(
            json.loads(resolve_output_path(path, _MANIFEST_FILE).read_bytes())["model_inputs"]
        )
    except FileNotFoundError:
        return {}
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is damaged ({error}); delete it to refit every model") from error


def _write_manifest(path: Path, manifest: Mapping[str, object]) -> None:
    write_atomic(path, json.dumps({"model_inputs": manifest}, indent=2) + "\n", _MANIFEST_FILE)
