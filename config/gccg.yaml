# Every parameter at its default. Copy it, and launch with config:=YOUR_COPY.
# Written by `make docs`; docs/settings.md explains each name.
/**/synchronizer:
  ros__parameters:
    model: ""
    view: "forward"
    scans: 0
    min_range_m: 2.0
    body_box_m: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    body_mask: ""
    camera_in_lidar: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    check_calibration: true
    base_frame: ""
    odom_frame: "odom"
    max_pair_gap_s: 0.125
    queue_length: 20
    images: "auto"
    baseline_in_tf: "auto"
    image_topics: ["image"]
    cloud_topics: ["points"]
    reliability: "auto"
    grid_frame: "overhead_grid"
    publish_odometry: false
/**/generator:
  ros__parameters:
    model: ""
    view: "forward"
    backend: "auto"
    device: "auto"
    precision: "auto"
    threads: 0
    steps: 0
    guidance: 0.0
    seed: 0
    prompt: ""
    text_encoder: ""
/**/localizer:
  ros__parameters:
    map: ""
    matcher: ""
    query: "projections"
    map_error_m: 1.0
    start_radius_m: 20.0
    start_yaw_deg: 10.0
    datum: ""
    backend: "auto"
    device: "auto"
    precision: "auto"
    threads: 0
    start: ""
    map_frame: "map"
    odom_frame: "odom"
    publish_tf: false
    tf_tolerance_s: 0.5
