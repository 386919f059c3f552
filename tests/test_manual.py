"""The manual's examples run, and its links resolve."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import run_cli, simulate_clips, write_clips

ROOT = Path(__file__).parents[1]


def read_examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clips(tmp_path / "healthy", simulate_clips(30, seed=0))
    write_clips(tmp_path / "today", simulate_clips(1, seed=1, fault="unbalance"))
    write_clips(tmp_path / "that-was-fine", simulate_clips(3, seed=2))


def test_readme_commands(tmp_path):
    lines = [
        shlex.split(line, comments=True) for line in read_examples("README.md", "sh").splitlines()
    ]
    commands = [
        words[1:] for words in lines if words[0] == "oddhum" and "--microphone" not in words
    ]
    statuses = {words[0]: run_cli(*words).returncode for words in commands}
    assert statuses == {"fit": 0, "score": 1, "explain": 0, "update": 0, "label": 0}
    assert "rhythm at 29 Hz" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "anomaly"),
        ("docs/reference.md", "[ 1 -1]"),
        ("docs/decompositions.md", "tolerance"),
    ],
)
def test_python_examples(page, printed, capsys):
    exec(read_examples(page, "python"), {})
    assert printed in capsys.readouterr().out


def test_links():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.is_file(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, name, anchor)
