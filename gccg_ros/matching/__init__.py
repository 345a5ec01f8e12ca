"""The fourth stage: where a survey lies on aerial imagery. Nothing here remembers a pose.

Each cue is a pair of features. Their correlations are summed, each in its own standard deviations.

    cue                 in the survey                            in the map
    vegetation          green ground; high returns in no line    green, more so where it is rough
    paving              bare ground that is not green            smooth, lit and not green
    paint, brightness   thin bright things, and local contrast   the same
    edges, walls        directions of edges in colour, in        directions of edges
                        reflectance, and of what stands
    generated           the generated image, described as a map  all of these
    trained             a matcher's query network                its map network

A peak's height is in standard deviations of its own search, and its lead is over the best score
more than 4 m away.
"""
