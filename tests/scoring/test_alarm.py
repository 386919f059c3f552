from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats
from scored_windows import create_windows

from oddhum.scoring.alarm import Alarm
from oddhum.scoring.alarm_rule import AlarmRule
from oddhum.scoring.results import Verdict

RULE = AlarmRule(needed=4, span=6)
SYMBOLS = dict(zip(Verdict, ".uAsx_", strict=True))


def trace_kinds(letters, **options):
    """Return one symbol per window for the alarm's kind after it."""
    alarm, kinds = Alarm(RULE, **options), ""
    for scored in create_windows(letters):
        previous_kind = alarm.kind
        assert alarm.step(scored) == (alarm.kind is not previous_kind)
        kinds += SYMBOLS[alarm.kind]
    return kinds


@pytest.mark.parametrize("window_seconds", [0.5, 3, 5, 10])
@pytest.mark.parametrize("rate", [0.001, 0.01, 0.05])
def test_selected_rule_is_fast_and_rarely_false(window_seconds, rate):
    rule = AlarmRule.select_for_rate(rate, window_seconds)
    assert rule.needed * window_seconds <= 60
    assert stats.binom.sf(rule.needed - 1, rule.span, rate) * 604_800 / window_seconds < 1


def test_snapshots_get_the_shortest_span():
    assert AlarmRule.select_for_rate(0.01, 0.1).span == 6


def test_false_alarm_formula_bounds_a_simulation():
    letters = np.random.default_rng(0).choice(["u", "."], 60_480, p=[0.15, 0.85])
    alarm_count = trace_kinds(letters).count(".u")
    assert 0.6 < alarm_count / RULE.compute_false_alarms_per_week(0.15, 10) < 1.1


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        pytest.param("AAAA......", "...AAAAA..", id="hysteresis"),
        pytest.param("NNNN......", "...AAAAA..", id="changing fault"),
        pytest.param("cccc______", "...xxxxxxx", id="clipping persists through a stop"),
        pytest.param("uuuuAAAA", "...uuuuA", id="escalation"),
        pytest.param("uNuN", "...u", id="two noises are not critical"),
        pytest.param("AAAAuuuuuu", "...AAAAAuu", id="de-escalation"),
        pytest.param("A__A__A__A______", ".........AAAAAAA", id="stops do not dilute or clear"),
        pytest.param("u__u__u__u", ".........u", id="stops do not dilute a warning"),
        pytest.param("ssss______", "...sssss..", id="a stop shows that the sensor works"),
        pytest.param("AAAAssss______", "...AAAAsssssAA", id="a fault outlasts a dead sensor"),
        pytest.param("sxsxsxsxsx", "...sssssss", id="mixed kinds do not alternate"),
        pytest.param("qqqq", "...A", id="quieter fault"),
        pytest.param("__qqqq__", ".....AAA", id="quieter fault between stops"),
    ],
)
def test_alarm_kind_sequence(letters, expected):
    assert trace_kinds(letters) == expected


@pytest.mark.parametrize(
    "letters",
    [
        pytest.param("N...." * 9, id="unrelated noises"),
        pytest.param("N______" * 6, id="unrelated noises during a stop"),
        pytest.param("x______" * 6, id="occasional dropouts during a stop"),
        pytest.param("qqq..qqq__" * 6, id="slow ramps"),
        pytest.param("a......" * 9, id="occasional marginal anomaly"),
    ],
)
def test_no_alarm(letters):
    assert set(trace_kinds(letters)) == {"."}


@pytest.mark.parametrize("letter", "Aa")
def test_fault_in_one_window_of_five_is_critical_within_long_span(letter):
    kinds = trace_kinds(f"....{letter}" * 40 + "." * RULE.long_span)
    assert kinds.index("A") < RULE.long_span
    assert set(kinds[kinds.index("A") : 200]) == {"A"}
    assert kinds[-1] == "."


def test_random_intermittent_fault_rarely_flaps():
    rng = np.random.default_rng(0)
    traces = [trace_kinds(rng.choice(["A", "."], 360, p=[0.2, 0.8])) for _ in range(30)]
    assert np.median([kinds.index("A") for kinds in traces]) < RULE.long_span
    assert sum(kinds.count("A.") for kinds in traces) <= 8


def test_max_stop_counts_one_stop_at_a_time():
    assert trace_kinds("___._____.", max_stop_seconds=30) == ".......__."
    assert trace_kinds("AAAA_____", max_stop_seconds=30) == "...AAAAAA"


def test_max_stop_uses_recording_times():
    alarm, start = Alarm(RULE, max_stop_seconds=900), datetime(2026, 1, 1, tzinfo=UTC)
    changes = [
        alarm.step(replace(scored, recorded_at=start + timedelta(minutes=10 * index)))
        for index, scored in enumerate(create_windows("___"))
    ]
    assert changes == [False, False, True]
    assert alarm.severity == "critical"
    assert alarm.cause.reason == "stopped for 1210 s, longer than the limit of 900 s"


@pytest.mark.parametrize("kind", [Verdict.ANOMALY, Verdict.UNFAMILIAR, Verdict.SILENT])
def test_restored_alarm_clears_by_the_usual_rule(kind):
    assert trace_kinds("......", initial_kind=kind) == SYMBOLS[kind] * 4 + ".."


@pytest.mark.parametrize("letter", "Acx")
def test_restored_alarm_persists_while_its_cause_does(letter):
    kind = create_windows(letter)[0].row.verdict
    assert set(trace_kinds(letter * 12, initial_kind=kind)) == {SYMBOLS[kind]}


def test_durations_and_evidence():
    alarm, windows = Alarm(RULE), create_windows("A_.x_A.A_A")
    for scored in [*windows, replace(windows[-1], overlaps=True)]:
        alarm.step(scored)
    assert (alarm.running_seconds, alarm.stopped_seconds) == (60, 30)
    assert [row.start for row in alarm.evidence] == [0, 50, 70, 90]
    assert alarm.flagged == RULE.needed
    assert alarm.cause == windows[-1].row
