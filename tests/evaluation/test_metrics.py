"""`metrics`: the official scores, and the files of the DCASE baselines and evaluators."""

import csv

import numpy as np
import prerequisites
import pytest
from scipy.stats import hmean, mannwhitneyu

import oddhum
from oddhum import InputError
from oddhum.evaluation.submissions import read_submission

ROWS = [("normal", 0.5), ("normal", 1.25), ("normal", 10.5), ("anomaly", 2.75), ("anomaly", 11.5)]
LABELED_CSV = "".join(f"{label}_id_01_{n}.wav,{score}\n" for n, (label, score) in enumerate(ROWS))
UNLABELED_CSV = LABELED_CSV.replace("normal_", "").replace("anomaly_", "")

FAULTY, IS_TARGET = np.arange(80) % 2 == 1, np.arange(80) >= 40
DOMAINS = np.where(IS_TARGET, "target", "source")
SCORES = np.random.default_rng(0).normal(size=80) + FAULTY + 2 * IS_TARGET


def compute_metrics(directory, labels=None):
    return {row["section"]: row for row in oddhum.metrics(directory, labels=labels)}


def write_submission(directory, text, name="anomaly_score_fan_id_01.csv"):
    (directory / name).write_bytes(text.encode())
    return directory


def write_values(path, clip_names, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{n}.wav,{v}\n" for n, v in zip(clip_names, values, strict=True)))


def assert_official_metrics(rows, rules_year):
    """Compare the metrics of `SCORES` with Mann-Whitney statistics."""
    row = rows["section_03"]
    for domain in "source", "target":
        in_domain = domain == DOMAINS
        positives = SCORES[FAULTY & in_domain if rules_year == 2021 else FAULTY]
        statistic = mannwhitneyu(positives, SCORES[~FAULTY & in_domain]).statistic
        assert row[f"auc_{domain}"] == pytest.approx(statistic / len(positives) / 20)
    paucs = ["pauc_source", "pauc_target"] if rules_year == 2021 else ["pauc"]
    terms = [row[name] for name in ["auc_source", "auc_target", *paucs]]
    assert rows["official score"]["score"] == pytest.approx(hmean(terms))


@pytest.mark.parametrize("year", ["dcase2020", "dcase2023"])
def test_official_baseline_metrics_are_reproduced(year):
    directory = prerequisites.get_dataset_path(f"scores/{year}")
    lines = csv.reader((directory / "expected.csv").read_text().splitlines())
    header, *expected_rows = (line for line in lines if len(line) > 1)
    columns = [name.lower().replace(" score", "").replace(" (", "_").strip(")") for name in header]
    rows = {name.rpartition("_")[2]: row for name, row in compute_metrics(directory).items()}
    assert len(expected_rows) >= 3
    for name, *expected in expected_rows:
        actual = [rows[name.replace("Average", "arithmetic mean")][c] for c in columns[1:]]
        assert actual == pytest.approx(list(map(float, expected)), abs=1e-9, rel=0)


@pytest.mark.parametrize(("year", "rules_year"), [(2021, 2021), (2022, 2022), (2025, 2022)])
def test_year_in_baseline_file_name_selects_the_rules(tmp_path, year, rules_year):
    labels = np.where(FAULTY, "anomaly", "normal")
    names = [f"section_03_{DOMAINS[n]}_test_{labels[n]}_{n:04}" for n in range(80)]
    for machine_type in "fan", "pump":
        file_name = f"anomaly_score_DCASE{year}T2{machine_type}_section_03_test_seed1_id(0_).csv"
        write_values(tmp_path / file_name, names, SCORES)
    assert_official_metrics(compute_metrics(tmp_path), rules_year)


def test_baseline_file_name_of_2020_maps_section_to_id(tmp_path):
    name = "anomaly_score_DCASE2020T2fan_section_01_test_seed13711_id(0_).csv"
    rows = compute_metrics(write_submission(tmp_path, LABELED_CSV, name))
    assert list(rows) == ["id_01", "arithmetic mean"]
    assert rows["id_01"]["auc"] == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("other_run", "message"),
    [("2020T2fan_section_01_test_seed2", "same section"), ("2023T2fan_section_00", "mixes")],
)
def test_mixed_runs_are_rejected(tmp_path, other_run, message):
    for run in "2020T2fan_section_01_test_seed1", other_run:
        write_submission(tmp_path, LABELED_CSV, f"anomaly_score_DCASE{run}.csv")
    with pytest.raises(InputError, match=message):
        compute_metrics(tmp_path)


@pytest.mark.parametrize("labels", ["evaluator", "evaluator/ground_truth_data"])
def test_ground_truth_directory_with_domain_files(tmp_path, labels, caplog):
    names, suffix = [f"section_03_{n:04}" for n in range(80)], "fan_section_03_test.csv"
    domain_path = tmp_path / f"evaluator/ground_truth_domain/ground_truth_{suffix}"
    write_values(tmp_path / f"anomaly_score_{suffix}", names[::-1], SCORES[::-1])
    write_values(tmp_path / f"evaluator/ground_truth_data/ground_truth_{suffix}", names, 1 * FAULTY)
    write_values(domain_path, names, 1 * IS_TARGET)
    assert_official_metrics(compute_metrics(tmp_path, tmp_path / labels), 2022)
    with pytest.raises(InputError, match="contains domains"):
        compute_metrics(tmp_path, domain_path.parent)
    domain_path.unlink()
    assert "official score" not in compute_metrics(tmp_path, tmp_path / labels)
    assert "lack domains" in caplog.text


def test_ground_truth_directory_with_a_file_per_domain(tmp_path):
    for domain in "source", "target":
        names = [f"section_03_{domain}_test_{n:04}" for n in range(40)]
        suffix, mask = f"fan_section_03_{domain}_test.csv", domain == DOMAINS
        write_values(tmp_path / f"anomaly_score_{suffix}", names, SCORES[mask])
        write_values(tmp_path / f"ground_truth_data/ground_truth_{suffix}", names, 1 * FAULTY[mask])
    assert_official_metrics(compute_metrics(tmp_path, tmp_path / "ground_truth_data"), 2021)


@pytest.mark.parametrize(
    "text",
    [
        LABELED_CSV,
        "\ufeff" + LABELED_CSV.replace("\n", "\r\n"),
        "file,score\n" + LABELED_CSV + "\n,\n",
        "My scores; final\n\nfile,score\n" + LABELED_CSV.replace(",", ", "),
        "Datei;Wert\n" + LABELED_CSV.replace(",", ";").replace(".", ",").replace(",wav", ".wav"),
        "".join(
            f'{label}_id_01_{n}.wav,"{str(score).replace(".", ",")}"\n'
            for n, (label, score) in enumerate(ROWS)
        ),
        LABELED_CSV.replace(",", "\t"),
        LABELED_CSV.replace("normal_", "C:\\fan\\normal_").replace("anomaly_", "test/anomaly_"),
    ],
)
def test_spreadsheet_dialects_are_read(tmp_path, text):
    [section] = read_submission(write_submission(tmp_path, text)).values()
    assert section.scores.tolist() == [score for _, score in ROWS]
    assert section.compute_auc() == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LABELED_CSV.replace("1.25", "nan"), "line 2: expected a clip's name and a number"),
        (LABELED_CSV.replace("1.25", "1,25"), "line 2"),
        (LABELED_CSV.replace("1.25", '"1,250"'), "line 2"),
        (LABELED_CSV.replace(",0.5", ","), "line 1"),
        (LABELED_CSV + "total,26.5\n", "line 6"),
        (LABELED_CSV + LABELED_CSV, "line 6: .* twice"),
        (LABELED_CSV.replace("normal_id_01_0", "nromal_id_01_0"), "line 1"),
        (LABELED_CSV.replace("id_01_2", "id_02_2"), "named for id_01, but lists normal_id_02_2"),
        ("", "lists no clips"),
        (UNLABELED_CSV, "--labels"),
    ],
)
def test_malformed_scores_are_rejected_with_line_number(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        compute_metrics(write_submission(tmp_path, text))


@pytest.mark.parametrize(
    "template",
    [
        "id_01_{n}.wav,{label}_id_01_9.wav,{bit}",
        "{label}_id_01_9.wav,id_01_{n}.wav",
        "{bit},00;id_01_{n}.wav",
        "id_01_{n}.flac,{label}",
    ],
)
@pytest.mark.parametrize("header", ["", "My labels\nfile,label\n", "pump\nid_01_0.wav,1\nfan\n"])
def test_label_list_formats(tmp_path, header, template):
    rows = [template.format(n=n, label=x, bit=int(x == "anomaly")) for n, (x, _) in enumerate(ROWS)]
    labels = tmp_path / "labels.csv"
    labels.write_text(header.replace(",", ";" if ";" in template else ",") + "\n".join(rows[::-1]))
    write_submission(tmp_path, UNLABELED_CSV)
    assert compute_metrics(tmp_path, labels)["id_01"]["auc"] == pytest.approx(5 / 6)


def test_original_names_provide_domains_and_every_clip_needs_a_score(tmp_path):
    names = [f"{d}_test_{label}" for d in ("source", "target") for label in ("normal", "anomaly")]
    labels = tmp_path / "eval_data_list.csv"
    lines = (f"section_00_{n}.wav,section_00_{name}_0_v_1.wav\n" for n, name in enumerate(names))
    labels.write_text("Sander\n" + "".join(lines))
    path = tmp_path / "anomaly_score_Sander_section_00_test.csv"
    clip_names = [f"section_00_{n}" for n in range(4)]
    write_values(path, clip_names, range(4))
    row = compute_metrics(tmp_path, labels)["section_00"]
    assert (row["auc_source"], row["auc_target"]) == (1, 0.5)
    write_values(path, clip_names[1:], range(3))
    with pytest.raises(InputError, match="lacks 1 of the clips in the labels: section_00_0"):
        compute_metrics(tmp_path, labels)


def test_labels_without_machine_type_are_rejected_for_several_types(tmp_path):
    for machine_type in "fan", "pump":
        write_submission(tmp_path, UNLABELED_CSV, f"anomaly_score_{machine_type}_id_01.csv")
    write_values(tmp_path / "labels.csv", [f"id_01_{n}" for n in range(5)], [0, 1, 0, 1, 0])
    with pytest.raises(InputError, match="none for fan"):
        compute_metrics(tmp_path, tmp_path / "labels.csv")
