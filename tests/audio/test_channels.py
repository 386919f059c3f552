import pytest

from oddhum import InputError
from oddhum.audio.channels import select_channels

NAMES = ("Accel X [g]", "Accel Y [g]", "mic", "Mic", "a, b")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("1", (1,)),
        ("2, 0,2", (2, 0)),
        ("all", (0, 1, 2, 3, 4)),
        ("accel*", (0, 1)),
        ("accel y", (1,)),
        ("*X [g],Mic", (0, 3)),
        ("a, b", (4,)),
    ],
)
def test_select_channels(spec, expected):
    assert select_channels(spec, NAMES) == expected


@pytest.mark.parametrize("spec", ["5", "-1", "", "0,", "gyro*"])
def test_select_channels_error_lists_the_channels(spec):
    with pytest.raises(InputError, match=r"no channel .* 2 \(mic\)"):
        select_channels(spec, NAMES)


def test_mono_serves_as_any_single_channel():
    assert select_channels("3", ["x"]) == select_channels("x", ["0"]) == (0,)
    for spec, names in ("0,1", ["0"]), ("y", ["x"]):
        with pytest.raises(InputError, match="no channel"):
            select_channels(spec, names)
