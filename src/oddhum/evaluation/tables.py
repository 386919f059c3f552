"""Summary tables of an experiment."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev

from oddhum.detectors.registry import METHODS
from oddhum.evaluation.experiment import Experiment
from oddhum.evaluation.metrics import average_metrics, compute_official_score
from oddhum.evaluation.results import THRESHOLD_METRICS, Result, group_by
from oddhum.evaluation.statistics import (
    compute_auc_difference_margin,
    compute_auc_interval,
    estimate_validated_auc,
    select_best_on_test,
)
from oddhum.support.tables import Table

type _AucAndRanks = tuple[float, list[int]]

_THRESHOLD_HEADERS = ("faults caught", "false alarms", "faults as anomaly", "false anomalies")
_MACHINE_CAPTION = (
    "Means over seeds and folds. Intervals and ± are 95%, for the sampling of the test clips. "
    "pAUC is unreliable with fewer than 10 healthy test clips."
)
_THRESHOLD_CAPTION = (
    " At the model's thresholds, faults caught and false alarms count every flagged verdict, and "
    "the last two columns only `anomaly`."
)
_PAPER_TITLES = frozendict(
    dict.fromkeys(["fan", "pump"], "Table 1: fans and pumps")
    | dict.fromkeys(["valve", "slider"], "Table 2: valves and sliders")
)
_PAPER_CAPTION = (
    "Mean AUC, with K in brackets. † K was selected on the test set, as in the paper, which "
    "biases the AUC upward. Auto: K from the error on held-out entries of the training set. "
    "Elbow: K at the elbow of the training set's error curve. Validated: K "
    "selected on half of the test clips and measured on the other half, over many random splits."
)


def build_tables(experiment: Experiment) -> list[Table]:
    """Return the tables of the results that have labels."""
    results = [result for result in experiment.results if result.metrics]
    if not results:
        return []
    if experiment.config.paper:
        return [_build_machine_table(results), *_build_paper_tables(results)]
    if len({result.machine.name for result in results}) == 1 and not results[0].machine.section:
        return [_build_machine_table(results)]
    return [_build_machine_table(results), _build_method_table(results)]


def _build_machine_table(results: Sequence[Result]) -> Table:
    baselines = {result.machine.name: result for result in results if result.method == "baseline"}

    def format_row(result: Result) -> dict[str, str]:
        aucs = [metrics["auc"] for metrics in result.metrics_by_seed.values()]
        interval = compute_auc_interval(result.auc, *result.count_test_clips())
        ranks = "" if result.used_ranks == [result.rank] else _format_ranks(result.used_ranks)
        return {
            "machine": result.machine.name,
            "method": result.label + ranks,
            "AUC": _format_metric(result.auc),
            "95% interval": "–".join(map(_format_metric, interval)),
            "over baseline": _format_gain(result, baselines.get(result.machine.name)),
            "SD of seeds": _format_metric(stdev(aucs) if len(aucs) > 1 else None),
            "pAUC": _format_metric(result.metrics["pauc"]),
            "source AUC": _format_metric(result.metrics.get("auc_source")),
            "target AUC": _format_metric(result.metrics.get("auc_target")),
        } | _format_threshold_cells(result.metrics)

    caption = _MACHINE_CAPTION + (_THRESHOLD_CAPTION if "recall" in results[0].metrics else "")
    return _create_table("Each machine", [format_row(result) for result in results], caption)


def _build_method_table(results: Sequence[Result]) -> Table:
    def format_row(label: str, group: list[Result]) -> dict[str, str]:
        means = average_metrics([result.metrics for result in group])
        sections = [(r.machine.section, r.metrics) for r in group if r.machine.section]
        official_score = compute_official_score(sections) if len(sections) == len(group) else None
        return {
            "method": label,
            "machines": str(len(group)),
            "mean AUC": _format_metric(means["auc"]),
            "mean pAUC": _format_metric(means["pauc"]),
            "DCASE score": _format_metric(official_score),
        } | _format_threshold_cells(means)

    groups = group_by(results, lambda result: result.label)
    machine_sets = {frozenset(r.machine.name for r in group) for group in groups.values()}
    warning = "The methods ran on different machines, so their means cannot be compared."
    rows = [format_row(label, group) for label, group in groups.items()]
    return _create_table("Each method", rows, warning if len(machine_sets) > 1 else "")


def _build_paper_tables(results: Sequence[Result]) -> Iterator[Table]:
    by_title = group_by(
        results, lambda result: _PAPER_TITLES.get(result.machine.machine_type, "Other machines")
    )
    for title in sorted(by_title, key=lambda title: (title.startswith("Other"), title)):
        rows = []
        by_snr = group_by(by_title[title], lambda result: result.machine.snr_db)
        for snr_db in sorted(by_snr, key=lambda snr_db: (snr_db is None, -(snr_db or 0))):
            by_name = group_by(by_snr[snr_db], lambda result: result.machine.name)
            values = {name: dict(_compute_paper_row(group)) for name, group in by_name.items()}
            if len(values) > 1:
                values["mean"] = _average_paper_rows(list(values.values()))
            rows += [
                {"machine": name, "SNR": "" if snr_db is None else f"{snr_db} dB"}
                | {key: _format_metric(auc) + _format_ranks(ks) for key, (auc, ks) in row.items()}
                for name, row in values.items()
            ]
        yield _create_table(title, rows, _PAPER_CAPTION)


def _compute_paper_row(results: Sequence[Result]) -> Iterator[tuple[str, _AucAndRanks]]:
    for method, variants in group_by(results, lambda result: result.method).items():
        name, best = METHODS[method].display_name, select_best_on_test(variants)
        if best.has_fixed_rank:
            is_selected = sum(result.has_fixed_rank for result in variants) > 1
            yield name + (" best†" if is_selected else ""), (best.auc, best.used_ranks)
        for result in variants:
            if not result.has_fixed_rank:
                yield f"{name} {result.rank}", (result.auc, result.used_ranks)
        if (validated_auc := estimate_validated_auc(variants)) is not None:
            yield f"{name} validated", (validated_auc, [])


def _average_paper_rows(rows: list[dict[str, _AucAndRanks]]) -> dict[str, _AucAndRanks]:
    columns = [column for column in rows[0] if all(column in row for row in rows)]
    return {column: (fmean(row[column][0] for row in rows), []) for column in columns}


def _create_table(title: str, rows: list[dict[str, str]], caption: str) -> Table:
    """Omit the columns that are empty in every row."""
    columns = dict.fromkeys([*row for row in rows])
    header = [name for name in columns if any(row.get(name) for row in rows)]
    return Table(title, header, [[row.get(name, "") for name in header] for row in rows], caption)


def _format_threshold_cells(metrics: Mapping[str, float]) -> dict[str, str]:
    columns = zip(_THRESHOLD_HEADERS, THRESHOLD_METRICS, strict=True)
    return {header: f"{metrics[name]:.1%}" for header, name in columns if name in metrics}


def _format_gain(result: Result, baseline: Result | None) -> str:
    if baseline is None or baseline is result:
        return ""
    margin = compute_auc_difference_margin(result, baseline)
    return f"{result.auc - baseline.auc:+z.3f}" + (f" ± {margin:.3f}" if margin else "")


def _format_metric(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _format_ranks(ranks: list[int]) -> str:
    return f" ({', '.join(map(str, ranks))})" if ranks else ""
