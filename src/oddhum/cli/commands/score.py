from oddhum.cli.console import print_message, track_progress
from oddhum.cli.options import AudioPaths, Format, ModelPath
from oddhum.support.text import format_count
lazy from oddhum.audio.sources import find_sources
lazy from oddhum.cli.rows import print_rows
lazy from oddhum.model.model import load
lazy from oddhum.scoring.assessment import Assessment, assess_recordings
lazy from oddhum.scoring.results import Verdict

_MAX_LISTED_ALARM_COUNT = 5


def score(model: ModelPath, audio: AudioPaths, style: Format = "table") -> int:
    """Score recordings, one row for each window.

    Exits 0 when every file is healthy or stopped, 1 when one is an anomaly, and otherwise 3.

    Example: oddhum score pump.oddhum today/
    """
    loaded = load(model)
    extracted = loaded.extract_sources(find_sources(audio, None), progress=track_progress)
    assessment = assess_recordings(loaded.score_windows(extracted), loaded.alarm_rule)
    print_rows(assessment.rows, style, loaded.calibration.false_alarm_rate)
    if style == "table":
        _print_assessment(assessment)
    if assessment.verdict is Verdict.ANOMALY:
        return 1
    return 3 if assessment.verdict.is_flagged else 0


def _print_assessment(assessment: Assessment) -> None:
    """Explain an exit status that the rows alone do not."""
    for alarm in assessment.alarms[:_MAX_LISTED_ALARM_COUNT]:
        location = f"{alarm.cause.start:.1f} s of {alarm.cause.file}"
        print_message(f"Alarm ({alarm.kind}) at {location}: {alarm.cause.reason}")
    if unlisted := assessment.alarms[_MAX_LISTED_ALARM_COUNT:]:
        print_message(f"{format_count(len(unlisted), 'more alarm')} not listed.")
    flagged_files = {row.file for row in assessment.rows if row.verdict.is_flagged}
    if count := sum(not assessment.file_verdicts[file].is_flagged for file in flagged_files):
        print_message(f"No alarm in {format_count(count, 'file')} with isolated flagged windows.")
