"""An experiment: every combination of machine, method, rank, seed and fold, run as jobs."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, cast

from oddhum.audio.options import ReadOptions
from oddhum.datasets.discovery import Machine, Split
from oddhum.decomposition.solver import validate_rank
from oddhum.detectors.registry import DEFAULT_RANKS, METHODS, PAPER_METHODS, Method, Rank
from oddhum.evaluation import model_protocol, paper_protocol
from oddhum.evaluation.results import RequestedRank, Result, Run, format_variant_label
from oddhum.jobs.runner import Job, JobRunner
from oddhum.support.errors import InputError

PAPER_RANKS: tuple[RequestedRank, ...] = (5, 10, 20, "auto", "elbow")
PAPER_SEED_COUNT = 5
_SMALL_SET_CLIP_COUNT = 40

_logger = logging.getLogger(__name__)

type _JobsBySeedAndFold = dict[tuple[int, int], Job]


@dataclass(frozen=True)
class ExperimentConfig:
    """The fields are the keys of settings.json. Empty `ranks` means each method's default."""

    methods: tuple[Method, ...]
    ranks: tuple[RequestedRank, ...]
    seeds: int
    paper: bool = False
    folds: int | None = None
    channel: int | str = 0
    sample_rate: int | None = None

    @classmethod
    def from_options(
        cls,
        *,
        methods: Sequence[Method] = (),
        ranks: Sequence[Rank] = (),
        seeds: int | None = None,
        paper: bool = False,
        folds: int | None = None,
        channel: int | str = 0,
        sample_rate: int | None = None,
    ) -> Self:
        """Validate the options and apply the defaults, which are the paper's if `paper` is set.

        Raises:
            InputError: An option is invalid, or conflicts with another.
        """
        for method in methods:
            if method not in METHODS:
                raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
            if paper and method not in PAPER_METHODS:
                raise InputError(f"the paper has no {method} method; evaluate it without --paper")
        if ranks and methods and not set(methods) & set(DEFAULT_RANKS):
            raise InputError(f"only {' and '.join(DEFAULT_RANKS)} have a rank; omit --rank")
        for name, count, min_count in ("seeds", seeds, 1), ("folds", folds, 2):
            if count is not None and count < min_count:
                raise InputError(f"{name} must be at least {min_count}, got {count}")
        ranks = [rank if rank == "auto" else validate_rank(rank) for rank in ranks]
        return cls(
            tuple(dict.fromkeys(methods)) or (PAPER_METHODS if paper else tuple(METHODS)),
            tuple(dict.fromkeys(ranks)) or (PAPER_RANKS if paper else ()),
            seeds or (PAPER_SEED_COUNT if paper else 1),
            paper,
            folds,
            int(channel) if str(channel).isdecimal() else channel,
            sample_rate,
        )

    @property
    def has_default_ranks(self) -> bool:
        """Whether no rank was requested. Only default ranks are lowered for a small machine."""
        return self.ranks in ((), PAPER_RANKS)

    def iterate_variants(self) -> Iterator[tuple[Method, RequestedRank]]:
        """Yield each method with each of its ranks, or with None if it has no rank."""
        for method in self.methods:
            ranks = self.ranks or [DEFAULT_RANKS.get(method)]
            yield from ((method, rank) for rank in (ranks if method in DEFAULT_RANKS else [None]))


@dataclass(frozen=True)
class Experiment:
    """The outcome of `oddhum.evaluate`.

    Attributes:
        results: One for each machine, method and rank that could be evaluated.
        notes: The machines, methods and files that were excluded, each with the reason.
    """

    config: ExperimentConfig
    results: tuple[Result, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Trial:
    """One method and rank on one machine."""

    machine: Machine
    splits: list[Split]
    features_job: Job
    method: Method
    rank: RequestedRank

    @property
    def label(self) -> str:
        return format_variant_label(self.method, self.rank)


class _FailureLog:
    """Collects input errors. Machines that fail in the same way share a note."""

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], list[str]] = defaultdict(list)

    @contextmanager
    def catch_errors(self, machine: Machine, label: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._labels[machine.name, str(error)].append(label)

    def format_notes(self) -> list[str]:
        machine_names = defaultdict(list)
        for (name, reason), labels in self._labels.items():
            machine_names["; ".join(labels), reason].append(name)
        return [
            f"Left out on {', '.join(names)} ({labels}): {reason}"
            for (labels, reason), names in machine_names.items()
        ]


def run_experiment(
    machines: Sequence[Machine], config: ExperimentConfig, runner: JobRunner
) -> Experiment:
    """Run the uncached jobs. A machine or method with invalid input becomes a note.

    Raises:
        InputError: No method could be evaluated on any machine.
    """
    failures = _FailureLog()
    trials: list[_Trial] = []
    for machine in machines:
        with failures.catch_errors(machine, "all methods"):
            trials += _create_trials(machine, config)

    # Ranks are selected first, so that one that equals a requested rank shares its jobs.
    rank_jobs = (
        paper_protocol.create_rank_job(trial.features_job, split, trial.method, trial.rank)
        for trial in trials
        if config.paper and isinstance(trial.rank, str)
        for split in trial.splits
    )
    runner.run_jobs(rank_jobs, "Selecting ranks")
    scheduled = []
    for trial in trials:
        with failures.catch_errors(trial.machine, trial.label):
            scheduled.append((trial, _create_jobs(trial, config, runner)))
    runner.run_jobs([*jobs.values() for _, jobs in scheduled], "Evaluating")

    results = []
    for trial, jobs in scheduled:
        with failures.catch_errors(trial.machine, trial.label):
            results.append(_collect_result(trial, jobs, config, runner))
    _log_lowered_ranks(results)
    notes = failures.format_notes()
    has_small_set = any(len(trial.machine.train) < _SMALL_SET_CLIP_COUNT for trial in trials)
    if has_small_set and len(results) < len(trials) and config.folds is None:
        notes.append("On a small set, --folds N leaves more healthy clips for training")
    if not results:
        raise InputError("\n".join(["nothing could be evaluated", *notes]))
    if unlabeled := dict.fromkeys(r.machine.name for r in results if not r.machine.is_labeled):
        notes.append(
            f"Scores but no AUC for {', '.join(unlabeled)}: it requires labeled healthy and "
            "faulty test clips."
        )
    problems = [*run.scores.problems for result in results for run in result.runs]
    return Experiment(config, tuple(results), (*notes, *dict.fromkeys(problems)))


def _create_trials(machine: Machine, config: ExperimentConfig) -> list[_Trial]:
    splits = machine.create_splits(config.folds)
    options = ReadOptions(str(config.channel), config.sample_rate)
    trials = []
    for method, rank in config.iterate_variants():
        features_job = (
            paper_protocol.create_features_job(machine, options)
            if config.paper
            else model_protocol.create_features_job(machine, options, method)
        )
        trials.append(_Trial(machine, splits, features_job, method, rank))
    return trials


def _create_jobs(trial: _Trial, config: ExperimentConfig, runner: JobRunner) -> _JobsBySeedAndFold:
    """Under the paper's protocol, all seeds of a fold have the same job."""
    features_job, method = trial.features_job, trial.method
    seeds = range(1 if METHODS[method].is_deterministic else config.seeds)
    jobs = {}
    for seed, (fold, split) in product(seeds, enumerate(trial.splits)):
        if config.paper:
            ranks = _list_batched_ranks(trial, split, config, runner)
            job = paper_protocol.create_scores_job(features_job, split, method, ranks, len(seeds))
        else:
            # `fit` lowers the default rank, since only it knows the number of usable windows.
            fit_rank = None if config.has_default_ranks else cast(Rank, trial.rank)
            job = model_protocol.create_scores_job(features_job, split, method, fit_rank, seed)
        jobs[seed, fold] = job
    return jobs


def _list_batched_ranks(
    trial: _Trial, split: Split, config: ExperimentConfig, runner: JobRunner
) -> list[int]:
    """An accelerator trains a method's ranks as one batch. CPU cores take one rank each."""
    is_batched = trial.rank is not None and paper_protocol.has_accelerator_plugin()
    trials = [replace(trial, rank=rank) for rank in config.ranks] if is_batched else []
    ranks = {_resolve_paper_rank(each, split, config, runner) for each in [trial, *trials]}
    return sorted(rank for rank in ranks if rank is not None)


def _resolve_paper_rank(
    trial: _Trial, split: Split, config: ExperimentConfig, runner: JobRunner
) -> int | None:
    if isinstance(trial.rank, str):
        job = paper_protocol.create_rank_job(trial.features_job, split, trial.method, trial.rank)
        return int(runner.get_result(job))
    if trial.rank and trial.method == "nncp" and config.has_default_ranks:
        return min(trial.rank, len(split.train))
    return trial.rank


def _collect_result(
    trial: _Trial, jobs: _JobsBySeedAndFold, config: ExperimentConfig, runner: JobRunner
) -> Result:
    clips = trial.machine.clips
    test_clips = [tuple(clips[index] for index in split.test) for split in trial.splits]
    runs = []
    for (seed, fold), job in jobs.items():
        scores = runner.get_result(job)
        if config.paper:
            rank = _resolve_paper_rank(trial, trial.splits[fold], config, runner)
            scores = [each for each in scores if each.rank == rank][seed]
        runs.append(Run(seed, fold, test_clips[fold], scores))
    return Result(trial.machine, trial.method, trial.rank, tuple(runs))


def _log_lowered_ranks(results: Sequence[Result]) -> None:
    for result in results:
        if isinstance(result.rank, int) and result.used_ranks[0] < result.rank:
            _logger.warning(
                "Lowered the default rank of %s from %d to %d on %s, one component per clip.",
                METHODS[result.method].display_name,
                result.rank,
                result.used_ranks[0],
                result.machine.name,
            )
