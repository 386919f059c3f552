import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddhum.datasets.filenames import (
    ClipName,
    Section,
    SectionFileName,
    format_score_file_name,
    parse_clip_name,
    parse_mimii_path,
    parse_section_file_name,
)

TOKENS = ["id", "section", "source", "target", "train", "test", "normal", "anomaly", "00", "7"]
TOKENS += ["anomaly_score", "dB", "min6", "-6", ".wav", ".csv", "", "٣", "\n", "\udcff", "9" * 5000]
FUZZED_NAMES = st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=9).map("_".join)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("normal_id_01_00000000.wav", ClipName("id_01", "", False)),
        ("anomaly_id_06_00000007.WAV", ClipName("id_06", "", True)),
        ("id_05_00000012.wav", ClipName("id_05")),
        ("section_00_source_train_normal_0000_.wav", ClipName("section_00", "source", False)),
        ("section_03_target_test_0007.wav", ClipName("section_03", "target")),
        ("section_00_target_test_anomaly_0003_vel_1.5", ClipName("section_00", "target", True)),
        ("section_00_source_test_normal_1_x_anomaly.wav", ClipName("section_00", "source", False)),
        ("section_00_0199.wav", ClipName("section_00")),
        ("section_00_noise_0000.wav", None),
        ("abnormal_id_01_00000000.wav", None),
        ("normal_id_01_anomaly_0000.wav", None),
        ("00000000.wav", None),
    ],
)
def test_clip_names_of_every_year(name, expected):
    assert parse_clip_name(name) == expected


@pytest.mark.parametrize(
    ("name", "section", "domain"),
    [
        ("anomaly_score_ToyCar_id_05.csv", Section("ToyCar", "id_05", 2020), ""),
        (
            "anomaly_score_fan_section_03_target_test.csv",
            Section("fan", "section_03", 2021),
            "target",
        ),
        (
            "anomaly_score_3DPrinter_section_00_test.csv",
            Section("3DPrinter", "section_00", 2022),
            "",
        ),
    ],
)
def test_score_file_name_round_trip(name, section, domain):
    assert parse_section_file_name(name) == SectionFileName(section, domain)
    assert format_score_file_name(section, domain) == name


def test_baseline_score_file_name():
    name = "anomaly_score_DCASE2024T23DPrinter_section_00_test_seed13711_id(0_)_Eval.csv"
    expected = SectionFileName(Section("3DPrinter", "section_00", 2022), year=2024)
    assert parse_section_file_name(name) == expected


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ("6dB/fan/id_00", ("fan", 6)),
        ("min6dB/valve/id_06", ("valve", -6)),
        ("-6_dB_fan/fan/id_00", ("fan", -6)),
        ("-6dB_pump/id_02", ("pump", -6)),
        ("0_dB_slider/slider/id_04", ("slider", 0)),
        ("fan/id_00", ("fan", None)),
        ("0dB/fan/mine", ("", None)),
    ],
)
def test_mimii_paths(directory, expected):
    assert parse_mimii_path(Path("data", directory)) == expected


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(FUZZED_NAMES, st.sampled_from(["", "normal_id_01_", "section_00_", "anomaly_score_a_id_1_"]))
def test_parsed_fields_occur_in_fuzzed_names(suffix, prefix):
    name = prefix + suffix
    if clip := parse_clip_name(name):
        assert f"{clip.section}_{clip.domain}" in name
        expected = re.search(r"(?:^|_)(normal|anomaly)_(?:id_|section_|\d)", name)
        assert clip.faulty is None or clip.faulty == (expected[1] == "anomaly")
        assert clip.faulty is not None or not re.match(r"(normal|anomaly)_", name)
    if parsed := parse_section_file_name(name + ".csv"):
        assert f"{parsed.section.machine_type}_{parsed.section.name}" in name
    machine_type, snr_db = parse_mimii_path(Path("data", name.replace("/", ""), "fan", "id_00"))
    assert machine_type == "fan" or machine_type in name
    assert snr_db is None or str(abs(snr_db)) in name


@pytest.mark.timeout(10)
def test_long_names_parse_within_timeout():
    assert parse_section_file_name("anomaly_score_" + "_id_0" * 50 + ".txt") is None
    assert parse_clip_name("section_" + "0" * 100_000) is None
