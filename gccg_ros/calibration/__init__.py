"""Whether the LiDAR and the camera agree, and the rotation that would make them.

A LiDAR edge is a jump in range beside a solid, upright thing, or a step in intensity along a sweep.
An image edge is the gradient across it, less that of its surroundings. Their agreement is summed
over the last 12 views, for every turn within 4 degrees (3 in roll) in steps of 0.5. Refinement
takes up to 150 views and finds the best turn to 0.1 degrees. It refuses a faint peak, a rival above
90% of it, and halves of the drive that disagree by over 1 degree.
"""
