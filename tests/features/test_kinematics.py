"""Defect frequencies against published values, and the names of measured frequencies."""

import pytest

from oddhum import InputError
from oddhum.features.kinematics import Defect, create_kinematics, parse_bearing

MOTOR = create_kinematics(1797, "9,7.94,39.04")


# The Case Western Reserve University Bearing Data Center's tables for the SKF 6205 and 6203, in
# inches: outer ring, inner ring, rolling element and cage train.
@pytest.mark.parametrize(
    ("geometry", "expected_orders"),
    [
        ("9,0.3126,1.537", (3.5848, 5.4152, 4.7135, 0.39828)),
        ("8,0.2656,1.122", (3.0530, 4.9469, 3.9874, 0.3817)),
    ],
)
def test_defect_orders_match_published_values(geometry, expected_orders):
    orders = parse_bearing(geometry).compute_defect_orders()
    assert [orders[defect] for defect in Defect] == pytest.approx(expected_orders, rel=3e-4)


def test_contact_angle_matches_published_values():
    # The Rexnord ZA-2115 of the IMS run-to-failure data set, at 2,000 rpm.
    frequencies_hz = create_kinematics(
        2000, (16, 0.331, 2.815, 15.17)
    ).compute_defect_frequencies_hz()
    assert frequencies_hz[Defect.OUTER_RACE] == pytest.approx(236.4, abs=0.05)
    assert frequencies_hz[Defect.INNER_RACE] == pytest.approx(296.9, abs=0.05)
    assert frequencies_hz[Defect.BALL] / 2 == pytest.approx(139.9, abs=0.05)


@pytest.mark.parametrize(
    ("hz", "resolution_hz", "expected"),
    [
        (107.4, 0.5, "outer race (BPFO, 107 Hz)"),
        (105.9, 0.5, "outer race (BPFO, 106 Hz)"),
        (162.0, 0.5, "inner race (BPFI, 162 Hz)"),
        (141.0, 0.5, "ball (2×BSF, 141 Hz)"),
        (11.9, 0.5, "cage (FTF, 11.9 Hz)"),
        (214.7, 0.5, "outer race (harmonic 2 of BPFO, 215 Hz)"),
        (29.9, 0.5, "1× shaft speed"),
        (60.0, 0.5, "2× shaft speed"),
        (75.0, 0.5, None),
        (112.0, 20.0, None),
    ],
)
def test_describe_frequency(hz, resolution_hz, expected):
    assert MOTOR.describe_frequency(hz, resolution_hz) == expected


def test_shaft_speed_without_bearing_names_only_shaft_harmonics():
    kinematics = create_kinematics(1797, None)
    assert kinematics.describe_frequency(30, 0.5) == "1× shaft speed"
    assert kinematics.describe_frequency(107.4, 0.5) is None
    assert create_kinematics(None, None) is None


@pytest.mark.parametrize(
    ("shaft_rpm", "bearing", "message"),
    [
        (None, "9,7.94,39.04", "requires shaft_rpm"),
        (0, None, "shaft_rpm must be positive"),
        (float("nan"), None, "shaft_rpm must be positive"),
        (1797, "6205", "BALL_COUNT,BALL_DIAMETER"),
        (1797, 6205, "BALL_COUNT,BALL_DIAMETER"),
        (1797, "9,7,94,39,04", "BALL_COUNT,BALL_DIAMETER"),
        (1797, "7.94,39.04,9", "BALL_COUNT,BALL_DIAMETER"),
        (1797, "9,39.04,7.94", "ball_diameter < pitch_diameter"),
        (1797, "9,nan,39", "ball_diameter < pitch_diameter"),
        (1797, "0,7.94,39.04", "ball_count"),
        (1797, "9,7.94,39.04,120", "contact_angle_degrees"),
    ],
)
def test_invalid_kinematics_error(shaft_rpm, bearing, message):
    with pytest.raises(InputError, match=message):
        create_kinematics(shaft_rpm, bearing)
