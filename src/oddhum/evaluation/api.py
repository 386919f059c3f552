"""`oddhum.evaluate`: from a data set to result files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from oddhum.datasets.discovery import find_machines
from oddhum.detectors.registry import Method, Rank
from oddhum.evaluation.experiment import Experiment, ExperimentConfig, run_experiment
from oddhum.evaluation.export import validate_output_directory, write_outputs
from oddhum.evaluation.roc import draw_roc_figure
from oddhum.jobs.executors import open_worker_pool
from oddhum.jobs.runner import JobRunner
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.text import format_count
from oddhum.support.types import StrPath

_logger = logging.getLogger(__name__)


def evaluate_dataset(
    dataset: StrPath,
    *,
    out: StrPath,
    method: Method | Sequence[Method] | None = None,
    rank: Rank | Sequence[Rank] = None,
    seeds: int | None = None,
    paper: bool = False,
    folds: int | None = None,
    channel: int | str = 0,
    sample_rate: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Experiment:
    """Compare methods on a data set, and write tables, ROC curves and DCASE submissions.

    Args:
        dataset: A MIMII or DCASE tree, directories with normal/ and abnormal/, or a .npz archive.
        out: The directory for the results and the job cache. A repeated call resumes there.
        method, rank: One or several. By default every method, at its default rank.
        seeds: The number of fits of each network. By default 1, or 5 with `paper`.
        paper: Use the paper's transductive protocol in place of `fit` and `score`.
        folds: The number of cross-validation folds. By default the data set's own split.
        channel, sample_rate: As for `fit`.
        scheduler: The address of a Dask scheduler. By default jobs run in local processes.

    Raises:
        InputError: An option is invalid, nothing can be evaluated, or a result file would
            replace a file of another kind.
    """
    config = ExperimentConfig.from_options(
        methods=[method] if isinstance(method, str) else method or (),
        ranks=[] if rank is None else [rank] if isinstance(rank, int | str) else rank,
        seeds=seeds,
        paper=paper,
        folds=folds,
        channel=channel,
        sample_rate=sample_rate,
    )
    output_directory = Path(out).expanduser()
    validate_output_directory(output_directory)
    machines = find_machines(Path(dataset))
    _logger.info("Found %s.", format_count(len(machines), "machine"))
    with open_worker_pool(scheduler) as pool:
        runner = JobRunner(output_directory / "cache", pool, progress)
        experiment = run_experiment(machines, config, runner)
    _logger.info("Ran %s.", format_count(len(runner.executed_keys), "new job"))
    write_outputs(experiment, output_directory, draw_roc_figure(experiment))
    return experiment
