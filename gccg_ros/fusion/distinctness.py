"""How far a peak stands out, and when that is enough to believe it with no other support.

The numbers were set on real drives laid on other real roads.
"""

import numpy as np

from gccg_ros.matching.search import Match

CHANCE = 2.8
"""A wrong road passes this distinctness seldom, and not for long."""
_MIN_HEIGHT, _MIN_LEAD_SHARE = 6.0, 0.2
_MAX_STRETCH_LEAD = 1.2
_NEEDED_M = 22.0
"""A peak is believed once its distinctness above chance, summed over the metres, reaches this."""
_MAX_CREDITED_M = 8.0
"""One search counts for no more metres than this."""


def distinctness(match: Match) -> float:
    """The best peak's lead plus twice its `stretch_lead`; 0 if it is low or has a near rival.

    The lead also counts against the height: on a road that repeats, high peaks differ by chance.
    """
    height = match.modes[0].height
    if height < _MIN_HEIGHT or match.lead < _MIN_LEAD_SHARE * height:
        return 0.0
    stretch_lead = np.clip(match.stretch_lead(), -_MAX_STRETCH_LEAD, _MAX_STRETCH_LEAD)
    return max(float(match.lead + 2 * stretch_lead), 0.0)


def gathered(evidence: float, distinct: float, new_m: float) -> float:
    """The evidence after one more search, `new_m` after the last. From 1 on it is enough."""
    return max(evidence + (distinct - CHANCE) * min(new_m, _MAX_CREDITED_M) / _NEEDED_M, 0.0)
