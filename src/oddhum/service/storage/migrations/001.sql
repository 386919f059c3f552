-- Times are Unix seconds. Every `id` but a machine's comes from `Database.generate_id`.

CREATE TABLE machines (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- Clustered by machine and time, so that a chart reads adjacent pages.
CREATE TABLE windows (
    machine_id INTEGER NOT NULL,
    time REAL NOT NULL,
    id INTEGER NOT NULL,
    file TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    score REAL,
    p_value REAL,
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    change_db REAL,
    fault TEXT,
    PRIMARY KEY (machine_id, time, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE hourly_summaries (
    machine_id INTEGER NOT NULL,
    time INTEGER NOT NULL,
    window_count INTEGER NOT NULL,
    flagged_count INTEGER NOT NULL,
    stopped_count INTEGER NOT NULL,
    score_count INTEGER NOT NULL,
    score_sum REAL NOT NULL,
    score_max REAL,
    change_count INTEGER NOT NULL,
    change_sum_db REAL NOT NULL,
    change_max_db REAL,
    PRIMARY KEY (machine_id, time)
) STRICT, WITHOUT ROWID;

-- Each window in the shape of a summary of one window.
CREATE VIEW window_summaries AS
SELECT
    machine_id,
    time,
    id,
    1 AS window_count,
    verdict NOT IN ('healthy', 'stopped') AS flagged_count,
    verdict = 'stopped' AS stopped_count,
    score IS NOT NULL AS score_count,
    coalesce(score, 0) AS score_sum,
    score AS score_max,
    change_db IS NOT NULL AS change_count,
    coalesce(change_db, 0) AS change_sum_db,
    change_db AS change_max_db
FROM windows;

-- Summaries are always current, so expiring a window is a plain DELETE.
CREATE TRIGGER summarize_window AFTER INSERT ON windows BEGIN
    INSERT INTO hourly_summaries
    SELECT
        machine_id, CAST(time / 3600 AS INTEGER) * 3600, window_count, flagged_count, stopped_count,
        score_count, score_sum, score_max, change_count, change_sum_db, change_max_db
    FROM window_summaries
    WHERE machine_id = new.machine_id AND time = new.time AND id = new.id
    ON CONFLICT DO UPDATE SET
        window_count = window_count + excluded.window_count,
        flagged_count = flagged_count + excluded.flagged_count,
        stopped_count = stopped_count + excluded.stopped_count,
        score_count = score_count + excluded.score_count,
        score_sum = score_sum + excluded.score_sum,
        score_max = coalesce(max(score_max, excluded.score_max), score_max, excluded.score_max),
        change_count = change_count + excluded.change_count,
        change_sum_db = change_sum_db + excluded.change_sum_db,
        change_max_db = coalesce(
            max(change_max_db, excluded.change_max_db), change_max_db, excluded.change_max_db
        );
END;

-- The mean spectrum of each minute and hour, as little-endian float16 dB. `layout` is a checksum
-- of the bands' frequencies, which a new model may change.
CREATE TABLE spectra (
    machine_id INTEGER NOT NULL,
    interval_seconds INTEGER NOT NULL,
    time INTEGER NOT NULL,
    layout INTEGER NOT NULL,
    levels_db BLOB NOT NULL,
    PRIMARY KEY (machine_id, interval_seconds, time)
) STRICT, WITHOUT ROWID;

-- A trend is a row of kind 'trend' that spans the time in which it was measured. `review` is the
-- kind of the latest action on the alarm that has not been undone.
CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    machine_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    reason TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL,
    score REAL,
    change_db REAL,
    audio_directory TEXT,
    review TEXT
) STRICT;
CREATE INDEX alarms_by_machine ON alarms (machine_id, started_at);
CREATE INDEX open_alarms ON alarms (machine_id) WHERE ended_at IS NULL OR review IS NULL;
CREATE INDEX active_alarms ON alarms (machine_id) WHERE ended_at IS NULL;
CREATE INDEX open_trends ON alarms (machine_id) WHERE kind = 'trend' AND review IS NULL;

CREATE TABLE pending_notifications (
    alarm_id INTEGER NOT NULL,
    target_index INTEGER NOT NULL,
    PRIMARY KEY (alarm_id, target_index)
) STRICT, WITHOUT ROWID;

CREATE TABLE problems (
    id INTEGER PRIMARY KEY,
    machine_id INTEGER NOT NULL,
    part TEXT NOT NULL,
    message TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL
) STRICT;
CREATE INDEX problems_by_machine ON problems (machine_id, id);

CREATE TABLE model_changes (
    machine_id INTEGER NOT NULL,
    time REAL NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (machine_id, time)
) STRICT, WITHOUT ROWID;

-- `model_digest` is the model file's SHA-256 after the action, if the action changed it.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    machine_id INTEGER NOT NULL,
    alarm_id INTEGER,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    description TEXT NOT NULL,
    client TEXT NOT NULL,
    muted_until REAL,
    model_digest TEXT,
    undone_at REAL
) STRICT;
CREATE INDEX actions_by_machine ON actions (machine_id, id);
CREATE INDEX actions_by_alarm ON actions (alarm_id, id);
CREATE INDEX active_mutes ON actions (muted_until) WHERE muted_until IS NOT NULL;

CREATE TABLE processed_files (
    machine_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (machine_id, key)
) STRICT, WITHOUT ROWID;
