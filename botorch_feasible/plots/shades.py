"""The two things that a map's colour can mean, each with words and hues of its own.

Both are probabilities, and are drawn as normal scores: those change evenly across an edge, where
the probability itself jumps from one grid point to the next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

# Contours of the yield go on until the risk is this share of alpha; nodes resolve little more.
_BEYOND = 0.02
# The most decades of risk that get a contour. With more, some are skipped.
_DECADES = 6
# A yield is written as 1 minus its risk under this risk, since nobody counts so many nines.
_NINES = 1e-5


@dataclass(frozen=True)
class Shades:
    """Bands between rising normal scores, `levels`, and beyond them on either side.

    Attributes:
        names: of the levels; or of the bands, if there is one more.
        required: the levels that a design must reach.
    """

    label: str
    levels: tuple[float, ...]
    colours: tuple[Any, ...]
    names: tuple[str, ...]
    required: tuple[float, ...] = ()


# In words, with no number that could be taken for a yield.
CONFIDENCE = Shades(
    "model's confidence that a design is in the set\n(not the yield)",
    tuple(ndtri([0.05, 0.3, 0.7, 0.95])),
    ("#FFFFFF", "#E3F2FB", "#C2E3F7", "#9DD3F2", "#74C1ED"),
    ("very likely out", "likely out", "in doubt", "likely in", "very likely in"),
)


def yield_shades(alphas: Sequence[float], least: float) -> Shades:
    """Brown where the risk exceeds every alpha, green where it is within all, and else grey.

    Args:
        alphas: the allowed risks; with none, the hue turns at one half.
        least: the least risk that can be told from none.
    """
    from matplotlib import colormaps

    stated = {alpha for alpha in alphas if alpha > 0}
    count = max(2, math.floor(-math.log10(max(least, _BEYOND * min(stated, default=0)))))
    usual = [0.9, 0.5, *(10.0**-k for k in {1, *range(count, 0, -count // _DECADES)})]
    apart = [r for r in usual if all(abs(ndtri(r) - ndtri(alpha)) > 0.2 for alpha in stated)]
    risks = sorted([*stated, *apart], reverse=True)
    # A band's yields reach a level if its largest risk does.
    largest = np.array([1.0, *risks])
    good = int((largest <= min(alphas, default=0.5)).sum()) or 1
    bad = min(int((largest > max(alphas, default=0.5)).sum()), len(largest) - good)
    colours = [
        *colormaps["BrBG"](np.linspace(0.4, 0.24, bad))[::-1],
        *colormaps["Greys"](np.linspace(0.08, 0.3, len(largest) - good - bad)),
        *colormaps["BrBG"](np.linspace(0.6, 0.72, good)),
    ]
    required = "\nrequired" if len(set(alphas)) == 1 else ""
    return Shades(
        "yield: probability of meeting all limits",
        tuple(-ndtri(risks)),
        tuple(colours),
        tuple(_yield(risk) + required * (risk in stated) for risk in risks),
        tuple(-ndtri(alpha) for alpha in stated if required),
    )


def _yield(risk: float) -> str:
    return f"{100 * (1 - risk):.8g}%" if risk >= _NINES else f"1 - {risk:.3g}".replace("e-0", "e-")
