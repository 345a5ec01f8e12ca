"""When a peak stands out enough to be believed with no other support."""

import numpy as np

from gccg_ros.matching.search import Match

_DISTINCT_HEIGHT, _DISTINCT_LEAD_SHARE = 6.0, 0.2
_DISTINCT_LEADS, _WON_M = (3.4, 3.0), (50.0, 150.0)
"""Of its lead plus twice its stretches', after each of those ways. All were set on real drives
laid on other real roads."""
_MAX_STRETCH_LEAD = 1.2
_HOPELESS = 0.6
"""Below this distinctness, the stretches are not worth their searches."""


def distinctness(match: Match, won_m: float) -> float:
    """Of a peak that has been the best over that way, as a share of what it takes to be believed.

    The lead also counts against the height: on a road that repeats, high peaks differ by chance.
    """
    height, needed = (
        max(match.modes[0].height, 1e-6),
        float(np.interp(won_m, _WON_M, _DISTINCT_LEADS)),
    )
    share = min(height / _DISTINCT_HEIGHT, match.lead / height / _DISTINCT_LEAD_SHARE)
    if share < _HOPELESS:
        return share
    stretch_lead = np.clip(match.stretch_lead(), -_MAX_STRETCH_LEAD, _MAX_STRETCH_LEAD)
    return min(share, float(match.lead + 2 * stretch_lead) / needed)
