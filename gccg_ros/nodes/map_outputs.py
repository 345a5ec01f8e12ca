"""Where the map frame lies on the Earth, and the imagery in it for RViz."""

import math

import numpy as np
from sensor_msgs.msg import NavSatFix, PointCloud2

from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN
from gccg_ros.maps.open_map import open_map
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.transform_listener import TransformListener
from gccg_ros.recordings.bag_topics import EARTH_FRAME
from gccg_ros.recordings.frame_messages import fix_message
from gccg_ros.sensors.frame import GnssFix
from tf2_msgs.msg import TFMessage

_AROUND = Grid(size_px=500, extent_m=200, anchor="robot")
_OVERVIEW = Grid.model_construct(size_px=800, extent_m=800, anchor="robot")
"""While there is no pose, so that a start can be clicked."""
_RENEWED_AFTER_M = 40.0
_BELOW_M = 6.0
"""Under the base frame, so that it does not hide the generated picture, even downhill."""


class MapOutputs:
    def __init__(self, node: BaseNode[LocalizerSettings], transforms: TransformListener) -> None:
        self._node, self._transforms, self._name = node, transforms, node.settings.map_frame
        # Opened a second time, so that a search never waits while a picture for RViz is read.
        self._imagery = open_map(node.settings.map)
        self._datum = node.create_publisher(NavSatFix, "map_datum", wire.LATCHED)
        self._cloud = node.create_publisher(PointCloud2, "aerial", wire.LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf_static", wire.LATCHED)
        self.frame: LocalFrame | None = None
        """The map frame."""
        self.vehicle: GeoPose | None = None
        self._shown: tuple[Grid, np.ndarray] | None = None
        self._linked = False
        if frame := node.settings.map_frame_on_earth():
            self.anchor(frame.datum)
        node.every(1.0, self._refresh)

    def anchor(self, datum: GeoPose) -> LocalFrame:
        """The map frame, which begins at that place unless it lies somewhere already."""
        if self.frame is None:
            self.frame, exact = LocalFrame(datum), GnssFix(0, datum, np.eye(2) * 1e-6)
            self._datum.publish(fix_message("", self._name, exact).data)
        return self.frame

    def _refresh(self) -> None:
        watched = self._cloud.get_subscription_count() > 0
        if not (frame := self.anchor(self._imagery.centre) if watched else self.frame):
            return
        # A second parent would break the user's own tree.
        if not self._linked and len(self._transforms.buffer.ancestry(self._name)) == 1:
            head, pose = wire.header(0, EARTH_FRAME), frame.datum.ecef_from_body()
            self._tf.publish(TFMessage(transforms=[wire.transform_message(head, self._name, pose)]))
        self._linked = True
        if watched:
            try:
                self._show(frame, self.vehicle)
            except GccgError as error:
                self._node.health.fail(str(error))

    def _show(self, frame: LocalFrame, vehicle: GeoPose | None) -> None:
        grid = _AROUND if vehicle else _OVERVIEW
        centre_m = frame.to_local(vehicle or frame.datum)[:2, 3]
        shown = self._shown
        if shown and shown[0] is grid and math.dist(centre_m, shown[1]) < _RENEWED_AFTER_M:
            return
        self._shown = grid, centre_m
        rgba = self._imagery.crop(frame, rigid.from_planar(*centre_m), grid)
        head, origin_m = wire.header(0, self._name), (*centre_m, -_BELOW_M)
        self._cloud.publish(
            wire.ground_cloud(rgba[..., :3], rgba[..., 3] == SEEN, grid, head, origin_m)
        )
