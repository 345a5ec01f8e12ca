"""Sensor readings: frames, pairing and message decoding.

Pairing, TF lookup and decoding are our own, because bags must be read where ROS is absent, with the
same results as in the nodes. Besides, `cv_bridge` fails under NumPy 2 and ignores row padding,
Python's `message_filters` stalls when a bag loops, and `read_points_numpy` rejects mixed field
types. Conformance tests compare ours with those libraries and with `tf2` wherever they import.
"""
