# For replay.launch.py. A recording has no filter of its own, so the nodes complete the TF tree.
/**/synchronizer:
  ros__parameters:
    publish_odometry: true
/**/localizer:
  ros__parameters:
    publish_tf: true
/**/replay:
  ros__parameters:
    # To choose among a bag's cameras: image_topics: ["/front/image_raw"]
    patience_s: 120.0
