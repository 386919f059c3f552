"""`evaluate`, from recordings to result files."""

import csv
import io
import json

import numpy as np
import pytest
from experiments import (
    invoke_cli,
    list_cached_jobs,
    read_rows,
    read_scores,
    write_hum,
    write_labeled_machine,
    write_logger_table,
)
from sklearn.metrics import roc_auc_score

import oddhum
from oddhum.detectors.autoencoder.transductive import compute_paper_scores, decompose_set
from oddhum.evaluation.experiment import ExperimentConfig
from oddhum.support.parallel import limit_blas_threads

pytestmark = pytest.mark.usefixtures("in_process_jobs")

RESULTS_HEADER = (
    "machine,method,rank,seed,auc,pauc,auc_low,auc_high,auc_source,auc_target,"
    "recall,false_alarm_rate,anomaly_recall,anomaly_false_alarm_rate\n"
)


def test_scores_and_verdicts_match_fit_and_score(fan_directory, tmp_path):
    options = ["--method=signature", "--method=nncp", "--rank=3", "--out", tmp_path]
    output = invoke_cli("evaluate", fan_directory, *options).stdout
    assert (tmp_path / "results.csv").read_text().startswith(RESULTS_HEADER)
    results = {row["method"]: row for row in read_rows(tmp_path / "results.csv")}
    assert list(results) == ["signature", "nncp"]
    for method, row in results.items():
        scores = read_scores(tmp_path, method=method)
        auc = roc_auc_score([name.startswith("abnormal") for name in scores], list(scores.values()))
        assert float(row["auc_low"]) <= float(row["auc"]) == auc <= float(row["auc_high"])
        assert f"{auc:.3f}" in output
    for method, rank in [("signature", None), ("nncp", 3)]:
        with limit_blas_threads():  # as in a job, since training amplifies rounding differences
            model = oddhum.fit(sorted(fan_directory.glob("normal/*"))[6:], method=method, rank=rank)
        scores = read_scores(tmp_path, method=method)
        rows = model.score([fan_directory / name for name in scores])
        assert list(scores.values()) == pytest.approx([row.score for row in rows], rel=1e-5)
        verdicts = [
            r["verdict"] for r in read_rows(tmp_path / "scores.csv") if r["method"] == method
        ]
        assert verdicts == [row.verdict for row in rows]
        recall = np.mean([row.verdict != "healthy" for row in rows if "abnormal" in row.file])
        assert float(results[method]["recall"]) == recall
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert settings["versions"]["numpy"] == np.__version__
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")


def test_default_variants_are_all_methods_at_their_default_ranks():
    variants = dict(ExperimentConfig.from_options().iterate_variants())
    assert variants == {"signature": None, "nncp": 20, "nmf": 10, "baseline": None}


def test_paper_protocol_from_recordings_and_from_archive(fan_directory, tmp_path):
    healthy, faulty = (sorted(fan_directory.glob(f"{name}/*")) for name in ("normal", "abnormal"))
    train, test = oddhum.log_mels(healthy[6:]), oddhum.log_mels(healthy[:6] + faulty)
    np.savez(tmp_path / "fan.npz", train=train, test=test, faulty=np.arange(12) >= 6)
    with limit_blas_threads():
        expected = compute_paper_scores(
            decompose_set(train, "nncp", 3), decompose_set(test, "nncp", 3), seeds=[1]
        )[0]
    for name, dataset in {"a": tmp_path / "fan.npz", "b": fan_directory}.items():
        options = ["--method", "nncp", "--rank", "3", "--seeds", "2", "--out", tmp_path / name]
        output = invoke_cli("evaluate", dataset, "--paper", *options).stdout
        actual = list(read_scores(tmp_path / name, seed="1").values())
        assert actual == pytest.approx(expected, rel=1e-5)
    assert "Table 1: fans and pumps" in output
    assert "false alarms" not in output


def test_paper_grid_shares_features_and_factors(fan_directory, tmp_path, monkeypatch):
    # The network is covered by the previous test, and does not affect the job graph.
    monkeypatch.setattr(
        "oddhum.evaluation.paper_protocol.compute_rank_grid_scores", lambda *_, **__: np.arange(12)
    )
    output = invoke_cli("evaluate", fan_directory, "--paper", "--out", tmp_path).stdout
    variants = {(row["method"], row["rank"]) for row in read_rows(tmp_path / "results.csv")}
    assert variants >= {("baseline", ""), ("nmf", "5"), ("nmf", "20"), ("nncp", "5")}
    assert len(list_cached_jobs(tmp_path, "compute_spectrograms")) == 1
    assert len(list_cached_jobs(tmp_path, "decompose_clips")) == 2 * (len(variants) - 1)
    assert len(list_cached_jobs(tmp_path, "train_and_score")) == len(variants)
    assert all(f"nnCP {column}" in output for column in ("best†", "auto", "elbow", "validated"))


def test_ranks_batched_for_an_accelerator_give_the_same_scores(
    fan_directory, tmp_path, monkeypatch
):
    def evaluate_scores(name):
        options = {"method": "nncp", "rank": [2, 4], "seeds": 2, "paper": True}
        results = oddhum.evaluate(fan_directory, out=tmp_path / name, **options).results
        return [run.scores.values for result in results for run in result.runs]

    expected = evaluate_scores("separate")
    monkeypatch.setattr("oddhum.evaluation.paper_protocol.has_accelerator_plugin", lambda: True)
    np.testing.assert_allclose(evaluate_scores("batched"), expected, rtol=1e-2)
    assert len(list_cached_jobs(tmp_path / "batched", "train_and_score")) == 1


@pytest.mark.parametrize("paper", [False, True])
def test_default_rank_is_lowered_for_small_machine(tmp_path, caplog, monkeypatch, paper):
    monkeypatch.setattr(
        "oddhum.evaluation.paper_protocol.compute_rank_grid_scores", lambda *_, **__: np.arange(6)
    )
    for index in range(18):
        label = "abnormal" if index >= 15 else "normal"
        write_hum(tmp_path / "fan" / label / f"{index:02}.wav", index, faulty=index >= 15)
    experiment = oddhum.evaluate(tmp_path / "fan", out=tmp_path, method="nncp", paper=paper)
    assert [result.used_ranks for result in experiment.results if result.rank == 20] == [[12]]
    assert "from 20 to 12 on fan" in caplog.text


def test_only_changed_machines_are_evaluated_again(tmp_path):
    def count_new_jobs(**options):
        cached = list_cached_jobs(results)
        oddhum.evaluate(tmp_path / "data", out=results, method="signature", **options)
        return len(list_cached_jobs(results).items() - cached.items())

    results = tmp_path / "results"
    for name in "ab":
        write_labeled_machine(tmp_path / "data" / name)
    assert count_new_jobs() == 4
    original = read_scores(results, machine="a")
    assert count_new_jobs(channel="0") == 0
    write_hum(tmp_path / "data/a/abnormal/00.wav", 7)
    assert count_new_jobs() == 2
    changed = read_scores(results, machine="a").items() - original.items()
    assert [name for name, _ in changed] == ["abnormal/00.wav"]
    assert count_new_jobs(channel=1) == 4


def test_tables_are_read_with_sample_rate_and_channel(tmp_path):
    for index in range(26):
        label = "abnormal" if index >= 20 else "normal"
        write_logger_table(tmp_path / "motor" / label / f"{index}.csv", index, index >= 20)
    command = ["evaluate", tmp_path / "motor", "--method=signature", "--out", tmp_path]
    assert "--sample-rate" in invoke_cli(*command, status=2).stderr
    invoke_cli(*command, "--sample-rate=16000", "--channel=acc*")
    training_files = [tmp_path / f"motor/normal/{index}.csv" for index in range(6, 20)]
    model = oddhum.fit(training_files, sample_rate=16_000, channel="acceleration")
    scores = read_scores(tmp_path)
    expected = [row.score for row in model.score([tmp_path / "motor" / name for name in scores])]
    assert list(scores.values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [["--method=signature"], ["--method=baseline", "--paper"]])
def test_invalid_files_and_machines_do_not_affect_others(tmp_path, options):
    data, results = tmp_path / "data", tmp_path / "results"
    write_labeled_machine(data / "valid")
    (data / "valid/abnormal/01.wav").write_text("text")
    (data / "valid/normal/23.wav").write_bytes(b"")
    write_hum(data / "no faults/normal/0.wav", 0)
    messages = invoke_cli("evaluate", data, *options, "--seeds=1", "--out", results).stderr
    for expected in "01.wav: not audio", "23.wav: the file is empty", "no faults":
        assert expected in messages
    unscored = [name for name, score in read_scores(results).items() if np.isnan(score)]
    assert unscored == ["abnormal/01.wav"]
    failure = invoke_cli("evaluate", data / "no faults", "--out", results, status=2)
    assert "nothing could be evaluated" in failure.stderr


@pytest.mark.parametrize(
    ("train_name", "test_name", "expected_files"),
    [
        ("normal_id_01_{n}", "test/id_01_{n}", ["anomaly_score_fan_id_01.csv"]),
        (
            "section_03_{domain}_train_normal_{n}",
            "{domain}_test/section_03_{domain}_test_{n}",
            [
                f"{kind}_fan_section_03_{domain}_test.csv"
                for kind in ("anomaly_score", "decision_result")
                for domain in ("source", "target")
            ],
        ),
        (
            "section_00_{domain}_train_normal_{n}_v_1",
            "test/section_00_{n}",
            [f"{kind}_fan_section_00_test.csv" for kind in ("anomaly_score", "decision_result")],
        ),
    ],
)
def test_unlabeled_set_produces_a_valid_submission(tmp_path, train_name, test_name, expected_files):
    lines, labels = ["fan"], {}
    for n in range(16):
        fields = {"n": n, "domain": ["source", "target"][n % 2]}
        train, test = (f"{name.format(**fields)}.wav" for name in (train_name, test_name))
        write_hum(tmp_path / "fan/train" / train, n)
        write_hum(tmp_path / "fan" / test, 100 + n, faulty=n >= 8)
        lines.append(f"{test},{train.replace('normal', 'anomaly') if n >= 8 else train}")
        labels[test] = n >= 8
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    results = tmp_path / "results"
    for _ in range(2):  # the second run must recognize and replace the files of the first
        invoke_cli("evaluate", tmp_path / "fan", "--method", "signature", "--out", results)
    assert "no AUC for fan/" in (results / "results.md").read_text()
    submission = results / "submission" / "signature"
    assert sorted(path.name for path in submission.iterdir()) == expected_files
    command = ["metrics", submission, "--labels", tmp_path / "labels.csv", "--format"]
    auc = roc_auc_score(list(labels.values()), [read_scores(results)[name] for name in labels])
    assert json.loads(invoke_cli(*command, "json").stdout)[0]["auc"] == auc
    assert (
        float(next(csv.DictReader(io.StringIO(invoke_cli(*command, "csv").stdout)))["auc"]) == auc
    )
    assert f"{auc:.4f}" in invoke_cli(*command, "table").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "signature", "rank": 4}, "omit --rank"),
        ({"method": "signature", "paper": True}, "without --paper"),
        ({"method": ["nmf", "pca"]}, "unknown method 'pca'"),
        ({"rank": 9999}, "from 1 to"),
        ({"folds": 1}, "folds must be at least 2"),
    ],
)
def test_invalid_options_fail_before_any_work(fan_directory, tmp_path, options, message):
    with pytest.raises(oddhum.InputError, match=message):
        oddhum.evaluate(fan_directory, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["results.csv", "scores.csv", "results.md", "settings.json"])
def test_unrelated_file_with_a_result_name_fails_before_any_work(fan_directory, tmp_path, name):
    (tmp_path / name).write_text("# Results\n\nMy notes")
    assert name in invoke_cli("evaluate", fan_directory, "--out", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# Results\n\nMy notes"]
