"""The second stage: what the vehicle has seen of its surroundings, from above.

A ring buffer of 512 by 512 cells of 0.2 m, fixed in `odom`, rolls with the vehicle. Views count by
the way travelled between them, so standing still adds no weight. The layers are:

    ground       flat cells that continue the ground along each line of sight, with the holes
                 filled. It follows camber, hills, and banks of up to about 30 degrees.
    cover        each scan votes for something standing or for bare ground, so traffic drops out
    reflectance  each laser is levelled against what the others found in the same cells
    colour       of the ground from every camera, levelled in exposure, near views first; and of
                 upright things from the pixels at their returns, the highest first
    aloft        what the cameras saw 5 m over each cell, which tells crowns from house fronts
                 behind a wall. Only the generator reads it.

After 0.6 m of unmeasured motion the cells stay, but are marked as unsure: they are not matched, and
any new view replaces them. CP-RSI starts again from the newest scan.
"""
