"""The fifth stage: one pose with an honest covariance, from matches and odometry."""
