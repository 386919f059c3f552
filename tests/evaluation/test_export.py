"""Statistics, tables and files, from synthetic scores with known metrics."""

import json
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from experiments import read_rows
from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score

from oddhum.datasets.discovery import DatasetClip, Machine
from oddhum.datasets.filenames import Section
from oddhum.evaluation.experiment import Experiment, ExperimentConfig
from oddhum.evaluation.export import write_outputs
from oddhum.evaluation.results import THRESHOLD_METRICS, ClipScores, Result, Run
from oddhum.evaluation.roc import compute_mean_roc_curve
from oddhum.evaluation.statistics import (
    compute_auc_difference_margin,
    compute_auc_interval,
    estimate_validated_auc,
    select_best_on_test,
)
from oddhum.evaluation.tables import build_tables
from oddhum.scoring.results import Verdict

FAULTY = np.arange(40) >= 20
CLIPS = tuple(DatasetClip(f"test/id_01_{n}.wav", n >= 20) for n in range(40))
DEFAULT_CONFIG = ExperimentConfig.from_options()
PAPER_CONFIG = ExperimentConfig.from_options(paper=True)


def create_machine(name="fan/id_01", **fields):
    return Machine(name, Path(name), (), CLIPS, **fields)


def create_result(values, method="nmf", rank=5, machine=None, used_rank=None, verdicts=None):
    scores = ClipScores(np.asarray(values, float), verdicts, used_rank or rank)
    return Result(machine or create_machine(), method, rank, (Run(0, 0, CLIPS, scores),))


def create_scores(detected_count):
    """Rank `detected_count` of the 20 faults above all healthy clips, and the others below."""
    return [0] * 20 + [1] * detected_count + [-1] * (20 - detected_count)


@pytest.mark.parametrize(
    ("healthy_count", "faulty_count", "true_auc"), [(34, 40, 0.75), (5, 5, 0.95), (99, 14, 0.9)]
)
def test_auc_interval_has_95_percent_coverage(healthy_count, faulty_count, true_auc):
    rng = np.random.default_rng(0)
    shift = NormalDist().inv_cdf(true_auc) * 2**0.5
    faulty_scores = shift + rng.normal(size=(600, faulty_count, 1))
    aucs = (faulty_scores > rng.normal(size=(600, 1, healthy_count))).mean((1, 2))
    intervals = [compute_auc_interval(auc, healthy_count, faulty_count) for auc in aucs]
    assert 0.93 <= np.mean([low <= true_auc <= high for low, high in intervals]) <= 0.99


def test_auc_difference_margin_has_95_percent_coverage():
    rng, is_covered = np.random.default_rng(0), []
    true_difference = NormalDist(0, 2).cdf(1.5) - NormalDist(0, 2).cdf(0.5)
    for _ in range(300):
        common = rng.normal(size=40)
        scores = [common + rng.normal(size=40) + shift * FAULTY for shift in (1.5, 0.5)]
        better, worse = ((each[20:, None] > each[:20]).mean() for each in scores)
        margin = compute_auc_difference_margin(*map(create_result, scores))
        is_covered.append(abs(better - worse - true_difference) <= margin)
    assert 0.92 <= np.mean(is_covered) <= 0.98


def test_best_rank_is_biased_on_random_scores_and_validated_rank_is_not():
    rng = np.random.default_rng(0)
    grids = [[create_result(rng.random(40), rank=k) for k in (5, 10, 20)] for _ in range(30)]
    assert np.mean([select_best_on_test(grid).auc for grid in grids]) > 0.55
    assert np.mean([estimate_validated_auc(grid) for grid in grids]) == pytest.approx(0.5, abs=0.03)


def test_validated_auc_of_identical_ranks_is_their_auc():
    values = np.random.default_rng(0).random(40)
    grid = [create_result(values, rank=rank) for rank in (5, 10)]
    assert estimate_validated_auc(grid) == pytest.approx(grid[0].auc)


def test_area_under_mean_roc_curve_is_mean_auc_with_ties():
    scores = np.round(np.random.default_rng(0).normal(FAULTY, size=(3, 40)), 1)
    runs = tuple(Run(seed, 0, CLIPS, ClipScores(values)) for seed, values in enumerate(scores))
    x, y = compute_mean_roc_curve(Result(create_machine(), "baseline", None, runs))
    expected = np.mean([roc_auc_score(FAULTY, values) for values in scores])
    assert np.trapezoid(y, x) == pytest.approx(expected, abs=0.002)


def test_paper_tables_show_best_elbow_and_validated_ranks(tmp_path):
    results = []
    for name, snr_db, count in [("valve", 0, 20), ("fan", -6, 20), ("fan", 0, 20), ("pump", 0, 18)]:
        machine = create_machine(f"{snr_db}/{name}", machine_type=name, snr_db=snr_db)
        results += [
            create_result(create_scores(10), "baseline", None, machine),
            create_result(create_scores(4), "nncp", 5, machine),
            create_result(create_scores(count), "nncp", 20, machine),
            create_result(create_scores(4), "nncp", "elbow", machine, used_rank=5),
        ]
    _, first, second = build_tables(experiment := Experiment(PAPER_CONFIG, tuple(results), ()))
    assert (first.title, second.title) == ("Table 1: fans and pumps", "Table 2: valves and sliders")
    assert first.header[2:] == ["baseline", "nnCP best†", "nnCP elbow", "nnCP validated"]
    assert first.rows[0] == ["0/fan", "0 dB", "0.500", "1.000 (20)", "0.200 (5)", "1.000"]
    assert first.rows[2][:5] == ["mean", "0 dB", "0.500", "0.950", "0.200"]
    assert first.rows[3][:2] == ["-6/fan", "-6 dB"]
    write_outputs(experiment, tmp_path)
    assert [row["rank"] for row in read_rows(tmp_path / "results.csv")] == ["", "5", "20"] * 4


def test_gain_uses_baseline_of_same_machine_and_incomparable_means_are_marked():
    results = (
        create_result(create_scores(10), "baseline", None),
        create_result(create_scores(15)),
        create_result(create_scores(20), machine=create_machine("pump")),
    )
    machine_table, method_table = build_tables(Experiment(DEFAULT_CONFIG, results, ()))
    gains = [row[machine_table.header.index("over baseline")] for row in machine_table.rows]
    assert gains == ["", f"+0.250 ± {1.96 * (0.25 * 0.75 / 19) ** 0.5:.3f}", ""]
    assert "cannot be compared" in method_table.caption


def test_threshold_metrics_count_flagged_and_anomaly_verdicts(tmp_path):
    healthy = ["healthy"] * 15 + ["stopped", "silent", "unfamiliar", "unfamiliar", "anomaly"]
    faulty = ["healthy"] * 3 + ["unfamiliar"] * 5 + ["anomaly"] * 12
    result = create_result(create_scores(17), verdicts=tuple(map(Verdict, healthy + faulty)))
    write_outputs(experiment := Experiment(DEFAULT_CONFIG, (result,), ()), tmp_path)
    [row], [table] = read_rows(tmp_path / "results.csv"), build_tables(experiment)
    assert [float(row[name]) for name in THRESHOLD_METRICS] == [17 / 20, 4 / 20, 12 / 20, 1 / 20]
    assert table.header[-4:-2] == ["faults caught", "false alarms"]
    assert table.rows[0][-4:] == ["85.0%", "20.0%", "60.0%", "5.0%"]


@pytest.mark.parametrize(
    ("verdict", "expected_auc"), [(None, 0.95), (Verdict.UNUSABLE, 0.95), (Verdict.STOPPED, 1)]
)
def test_unscored_clip_ranks_highest_unless_stopped(tmp_path, verdict, expected_auc):
    verdicts = verdict and (verdict, *[Verdict.HEALTHY] * 39)
    result = create_result([np.nan, *create_scores(20)[1:]], verdicts=verdicts)
    write_outputs(Experiment(DEFAULT_CONFIG, (result,), ()), tmp_path)
    assert read_rows(tmp_path / "scores.csv")[0]["score"] == ""
    assert result.auc == pytest.approx(expected_auc)


def test_names_are_escaped_in_csv_and_markdown(tmp_path):
    name = '=SUM(A1),"x" | <b>*é*</b> _a_ [c](d) `e` \\'
    result = create_result(create_scores(9), machine=create_machine(name))
    write_outputs(Experiment(PAPER_CONFIG, (result,), (f"{name}\n# \x1b",)), tmp_path)
    for file in "results.csv", "scores.csv":
        assert read_rows(tmp_path / file)[0]["machine"] == f"./{name}"
    blocks = MarkdownIt().enable("table").parse((tmp_path / "results.md").read_text())
    tokens = [*(block.children or ()) for block in blocks]
    assert {token.type for token in tokens} == {"text"}
    texts = [token.content for token in tokens if "SUM" in token.content]
    assert texts == [name, name, name + r"\n# \x1b"]


def test_new_run_deletes_only_stale_result_files(tmp_path):
    machine, results = create_machine(section=Section("fan", "id_01", 2020)), tmp_path / "results"
    first, second = (
        Experiment(PAPER_CONFIG, (create_result(create_scores(9), rank=k, machine=machine),), ())
        for k in (5, 10)
    )
    write_outputs(first, results)
    (results / "submission" / "notes.csv").write_text("notes")
    (tmp_path / "outside.csv").touch()
    settings = json.loads((results / "settings.json").read_text())
    settings["files"] += ["../outside.csv", "submission/notes.csv"]
    (results / "settings.json").write_text(json.dumps(settings))
    write_outputs(second, results)
    assert {path.name for path in (results / "submission").iterdir()} == {"notes.csv", "nmf-10"}
    assert (tmp_path / "outside.csv").exists()
