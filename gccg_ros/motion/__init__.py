"""The first stage: how the vehicle moves.

Each scan is deskewed and registered by GICP to a key scan. A direction counts as measured only if
the upright things stop fitting after a metre's shift along it. The vehicle's odometry decides the
other directions, and sparse scenes, where traffic could outweigh what is fixed. With neither, the
last velocity does, and the covariance grows.

Where the scans fix a step, they teach the wheels' scale and the yaw-rate biases, and expose wheels
that stick. A sweep that repeats the last one is no measurement. If the scans' way runs askew to the
base frame on straight roads, the heading's variance grows by that angle.

`odom` is level by the vehicle's own attitude, or else by taking 300 m of road as level on average.
"""
