"""The components of a model that a model file stores."""

from dataclasses import dataclass, field

from oddhum.detectors.protocol import Detector
from oddhum.detectors.registry import Method
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.kinematics import Kinematics
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.reference_set import ReferenceSet


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelContents:
    """The persistent fields of `oddhum.Model`.

    Attributes:
        reference_set: The windows of the running machine that the detector was fitted on.
        suspect_set: Isolated windows, which set no scale and no threshold.
        stopped_set: The windows in which the machine was at rest.
        run_count: The number of separate runs or operating modes in the reference set.
        provisional: Whether the reference set is one run that shows no drift.
        fault_examples: The labeled windows of each confirmed fault, by name.
        kinematics: The shaft speed and bearing geometry, by which reasons name frequencies.
    """

    method: Method
    seed: int
    extractor: FeatureExtractor
    detector: Detector
    calibration: Calibration
    reference_set: ReferenceSet
    suspect_set: ReferenceSet
    stopped_set: ReferenceSet
    run_count: int
    provisional: bool
    fault_examples: dict[str, ReferenceSet] = field(default_factory=dict)
    kinematics: Kinematics | None = None
