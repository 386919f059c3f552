import json
from datetime import UTC, datetime

import numpy as np
import pytest

from oddhum.jobs.cache import read_result, write_result
from oddhum.scoring.results import Row, Verdict
from oddhum.support.errors import OddhumError


def test_result_round_trip(tmp_path):
    tensor = np.asfortranarray(np.random.default_rng(0).random((2, 3, 4), np.float32))
    row = Row("a.wav", 0.1 + 0.2, float("inf"), np.float64(2), None, Verdict.SILENT, "")
    values = (row, None, "\udcff", datetime(2026, 1, 2, tzinfo=UTC), frozendict({1: "a"}))
    write_result(tmp_path / "result", {"tensor": tensor, "values": values})
    actual = read_result(tmp_path / "result")
    np.testing.assert_array_equal(actual["tensor"], tensor, strict=True)
    assert actual["tensor"].flags.f_contiguous
    assert actual["values"] == values
    assert actual["values"][0].verdict is Verdict.SILENT


@pytest.mark.parametrize(
    "class_path",
    ["os:getpid", "oddhum.jobs.cache:Path", "oddhum.jobs.runner:JobRunner", "oddhum.absent:Row"],
)
def test_cache_file_can_name_only_record_types(tmp_path, class_path):
    structure = json.dumps({"record": class_path, "items": []})
    np.savez(tmp_path / "result.npz", structure=structure.encode())
    with pytest.raises(OddhumError, match="damaged"):
        read_result(tmp_path / "result.npz")
