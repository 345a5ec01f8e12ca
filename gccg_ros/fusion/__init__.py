"""The fifth stage: one pose with an honest covariance, from matches and odometry.

A Kalman filter holds the pose, the odometry's scale and yaw-rate bias, the imagery's offset and the
drift of GNSS. A match counts by the way since the last, so standing still adds nothing. One that
does not support the track is set aside while dead reckoning goes on, and the search widens. A rival
peak replaces the track only after it has been distinct, and the best, over some metres. After a gap
that leaves the pose too uncertain, the track must be found anew.
"""
