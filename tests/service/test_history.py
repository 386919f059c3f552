import math
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oddhum import OddhumError, Row, Verdict
from oddhum.scoring.results import ScoredWindow
from oddhum.service.spectra import decode_spectrum
from oddhum.service.storage.alarms import AlarmLog
from oddhum.service.storage.database import Database
from oddhum.service.storage.history import MachineHistory
from oddhum.service.storage.processed_files import DatabaseFileLog
from oddhum.service.storage.recorder import Recorder

GOLDEN_PATH = Path(__file__).with_name("schema_1.sqlite")
GOLDEN_TIME = 1_798_761_600  # 2027-01-01T00:00:00Z


@pytest.fixture
def history(tmp_path):
    with closing(Database(tmp_path / "history.sqlite")) as database:
        yield MachineHistory(database, database.register_machine("pump"))


def create_window(score=1.0, verdict=Verdict.HEALTHY, file="a.wav"):
    return ScoredWindow(Row(file, 0, 4, score, None, verdict, "", score and 2 * score))


def create_recorder(history, on_alarm=lambda alarm: None):
    return Recorder(history, 1, on_alarm)


def test_summaries_match_pandas_and_outlive_their_windows(history):
    rng, now, recorder = np.random.default_rng(0), time.time(), create_recorder(history)
    ages = 100 * rng.integers(200, size=500) + 50
    table = pd.DataFrame({"time": now - ages, "score": rng.normal(size=500)})
    table["verdict"] = rng.choice(["healthy", "anomaly", "stopped", "silent"], 500)
    table.loc[table.verdict.isin(["stopped", "silent"]), "score"] = np.nan
    for row in table.itertuples():
        score = None if math.isnan(row.score) else row.score
        recorder.add_window(create_window(score, Verdict(row.verdict)), row.time)
    recorder.commit()

    history.delete_expired(3600, 86_400)

    assert len(history.get_windows(0, now, 1000)) == (ages < 3600).sum()
    expected = table.groupby(table.time // 3600 * 3600).agg(
        window_count=("verdict", "size"),
        flagged_count=("verdict", lambda values: values.isin(["anomaly", "silent"]).sum()),
        stopped_count=("verdict", lambda values: (values == "stopped").sum()),
        score_mean=("score", "mean"),
        score_max=("score", "max"),
    )
    expected[["change_mean_db", "change_max_db"]] = 2 * expected[["score_mean", "score_max"]]
    actual = pd.DataFrame(history.get_summaries(0, 3600)).set_index("time")
    np.testing.assert_allclose(actual.astype(float), expected)
    history.delete_expired(0, 0)
    assert history.get_summaries(0, 3600) == []


def test_export_pages_keep_windows_with_equal_times(history):
    recorder = create_recorder(history)
    for index in range(2500):
        recorder.add_window(create_window(index), 100.0)
    recorder.commit()
    assert [row["score"] for row in history.iterate_windows(0)] == list(range(2500))


def test_partly_scored_file_leaves_no_rows_and_no_notification(history):
    notified = []
    recorder = create_recorder(history, notified.append)
    for _ in range(2):
        recorder.rollback()
        recorder.add_window(create_window(file="undecodable \udcff.wav"), 100.0)
        recorder.start_alarm("anomaly", "critical", "a tone", None)
        assert (history.get_windows(0, 200, 10), notified) == ([], [])
    DatabaseFileLog(history, recorder).add("key")
    assert len(history.get_windows(0, 200, 10)) == len(notified) == 1
    assert "key" in DatabaseFileLog(history, recorder)


def test_growing_trend_extends_its_open_record(history):
    notified = []
    recorder = create_recorder(history, notified.append)
    for timestamp, change_db in (200.0, 2.0), (300.0, 4.0):
        recorder.add_window(create_window(), timestamp)
        recorder.add_trend("rising", change_db, 100.0)
        recorder.commit()
    [trend] = AlarmLog(history.database, [history.machine_id]).get_open_alarms(10)
    assert (trend.started_at, trend.ended_at, trend.change_db, len(notified)) == (100, 300, 4, 1)


def test_golden_database_opens_with_every_record(tmp_path, history):
    with closing(Database(shutil.copy(GOLDEN_PATH, tmp_path / "golden.sqlite"))) as database:
        golden = MachineHistory(database, database.register_machine("pump"))
        log, recorder = AlarmLog(database, [golden.machine_id]), create_recorder(golden)
        schema_query = "SELECT name, sql FROM sqlite_schema ORDER BY name"
        assert database.query(schema_query) == history.database.query(schema_query)
        assert [row["score"] for row in golden.get_windows(0, math.inf, 10)] == [9.0, None, 1.0]
        assert golden.get_summaries(0, 3600)[0]["score_mean"] == 5
        [spectrum] = golden.get_spectra(0, 3600, layout=7)
        assert decode_spectrum(spectrum["levels_db"]).tolist() == [-60.5, -40]
        alarm = recorder.state.alarm
        assert (alarm.kind, alarm.review) == ("anomaly", "acknowledge")
        assert alarm.started_at == GOLDEN_TIME + 20
        assert [action.kind for action in log.get_actions(10)] == ["acknowledge"]
        assert [problem.part for problem in log.get_problems(10)] == ["source"]
        assert log.get_open_trends()[golden.machine_id].change_db == 2
        assert "0123" in DatabaseFileLog(golden, recorder)


def test_newer_schema_and_damaged_file_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(OddhumError, match=r"schema version 99.*upgrade oddhum"):
        Database(tmp_path / "new")
    (tmp_path / "damaged").write_bytes(b"x" * 5000)
    with pytest.raises(OddhumError, match="cannot open the history database"):
        Database(tmp_path / "damaged")
