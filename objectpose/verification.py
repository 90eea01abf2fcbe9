"""The last stage: which hypothesis the photograph bears out."""

import math
from collections.abc import Sequence

from objectpose.hypothesis import Hypothesis

MOST_RIVALS = 4
LEAST_SUPPORT = 0.1
"""A hypothesis is a rival if it has this share of the strongest one's support."""
SUPPORT_WEIGHT = 0.03
"""What a factor of e in support is worth in likeness."""


def rivals(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that are worth comparing with the photograph: the first, and other strong ones for the same model."""
    first = hypotheses[0]
    strong = [
        each for each in hypotheses if each.model is first.model and each.support >= LEAST_SUPPORT * first.support
    ]
    return strong[:MOST_RIVALS]


def likeliest(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    """By their likeness, if they have been compared with the photograph, and by their support."""
    return max(hypotheses, key=lambda each: (each.likeness or 0) + SUPPORT_WEIGHT * math.log(each.support))
