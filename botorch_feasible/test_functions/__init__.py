"""Problems whose true sets are known, and measures of an estimate's error.

>>> case = Branin()
>>> estimate = Study(case.problem).run(case.simulator, max_calls=30)
>>> error(estimate, case)
"""

from botorch_feasible.test_functions.awkward import (
    FailingBranin,
    Island,
    Jump,
    Kink,
    LogBranin,
    NoisyBranin,
)
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.curves import Catalyst, Shield
from botorch_feasible.test_functions.feasible import Branin, Intro, Tower, TwoBranins
from botorch_feasible.test_functions.measures import (
    data_profile,
    error,
    misclassified,
    output_errors,
    summed_error,
)
from botorch_feasible.test_functions.modes import (
    BatchReactor,
    CrashOrViolate,
    FourBranch,
    ShortColumn,
)
from botorch_feasible.test_functions.quantile import BraninMod, DoubleCamel, Hartmann4
from botorch_feasible.test_functions.returns import (
    Bowl,
    CodedBowl,
    CrashInside,
    Diode,
    SlipBowl,
    ZeroDamage,
)
from botorch_feasible.test_functions.robust import (
    CornerRisk,
    RareLoad,
    ToleranceBall,
    ToleranceBallTwin,
)
from botorch_feasible.test_functions.small import Compressor, OTLCircuit, Piston, Trid5, Trid7

__all__ = [
    "BatchReactor",
    "Bowl",
    "Branin",
    "BraninMod",
    "Case",
    "Catalyst",
    "CodedBowl",
    "Compressor",
    "CornerRisk",
    "CrashInside",
    "CrashOrViolate",
    "Diode",
    "DoubleCamel",
    "FailingBranin",
    "FourBranch",
    "Hartmann4",
    "Intro",
    "Island",
    "Jump",
    "Kink",
    "LogBranin",
    "NoisyBranin",
    "OTLCircuit",
    "Piston",
    "RareLoad",
    "Shield",
    "ShortColumn",
    "SlipBowl",
    "ToleranceBall",
    "ToleranceBallTwin",
    "Tower",
    "Trid5",
    "Trid7",
    "TwoBranins",
    "ZeroDamage",
    "data_profile",
    "error",
    "misclassified",
    "output_errors",
    "summed_error",
]
