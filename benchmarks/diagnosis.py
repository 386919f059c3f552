"""What `diagnose` names in simulated vibration. Run it with PYTHONPATH=tests."""

from collections import Counter

from bearing_signals import simulate_vibration
from harness import format_table

import oddhum
from oddhum.features.kinematics import Defect

# The matching rules were developed on lower seeds.
FIRST_SEED = 20_000
HEALTHY_COUNT, DEFECTIVE_COUNT = 1000, 50


def count_diagnoses(defect: Defect | None, snr_db: float, count: int) -> Counter[Defect | None]:
    counts: Counter[Defect | None] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        vibration = simulate_vibration(seed, defect, snr_db=snr_db)
        [diagnosis] = oddhum.diagnose(
            vibration.samples,
            shaft_rpm=vibration.shaft_rpm,
            bearing=vibration.bearing,
            sample_rate=vibration.sample_rate,
        )
        assert diagnosis.error is None, diagnosis.error
        counts[diagnosis.defect] += 1
    return counts


def main() -> None:
    counts = count_diagnoses(None, 0, HEALTHY_COUNT)
    rows = [["healthy", "", HEALTHY_COUNT, "", counts[None], HEALTHY_COUNT - counts[None]]]
    for defect in Defect:
        for snr_db in 0, -10:
            counts = count_diagnoses(defect, snr_db, DEFECTIVE_COUNT)
            wrong_count = DEFECTIVE_COUNT - counts[defect] - counts[None]
            rows.append(
                [defect, snr_db, DEFECTIVE_COUNT, counts[defect], counts[None], wrong_count]
            )
    header = ["bearing", "SNR (dB)", "signals", "named", "none", "wrong name"]
    print(format_table(header, [list(map(str, row)) for row in rows]))


if __name__ == "__main__":
    main()
