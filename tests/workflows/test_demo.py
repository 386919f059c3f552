import os
import re

from helpers import run_cli


def test_demo_runs_without_a_home_directory(tmp_path):
    output = run_cli("demo", "--out", tmp_path, env=os.environ | {"HOME": os.devnull}, check=True)
    assert "new rhythm at 23 Hz" in output.stdout
    for machine in "steady", "cyclic":
        row = re.search(rf"^{machine} (.*)", output.stdout, re.M)[1]
        default_auc, *other_aucs = map(float, row.split())
        assert default_auc >= max(0.95, *other_aucs)
        assert len(other_aucs) == 3
        assert len(list((tmp_path / machine).rglob("simulated_*.wav"))) == 84
