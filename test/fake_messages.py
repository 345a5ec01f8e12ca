"""Objects with the fields of ROS messages."""

from types import SimpleNamespace as Fields

import numpy as np

from gccg_ros.sensors.messages import header_of

_DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
_LEVEL, _OPTICAL = Fields(x=0, y=0, z=0, w=1), Fields(x=-0.5, y=0.5, z=-0.5, w=0.5)


def image(data, width, height, encoding, step, big=False, stamp_s=0.0):
    head = header_of(round(stamp_s * 1e9), "camera")
    sizes = {"width": width, "height": height, "step": step}
    return Fields(header=head, data=bytes(data), encoding=encoding, is_bigendian=big, **sizes)


def cloud(points, height=1, row_padding=0, stamp_s=0.0):
    """From a structured array."""
    layout, width = points.dtype.fields, len(points) // height
    fields = [
        Fields(name=name, offset=offset, datatype=_DATATYPES[kind.str[1:]], count=1)
        for name, (kind, offset) in layout.items()
    ]
    rows = [row.tobytes() + b"\xff" * row_padding for row in points.reshape(height, width)]
    return Fields(
        header=header_of(round(stamp_s * 1e9), "lidar"),
        height=height,
        width=width,
        fields=fields,
        is_bigendian=layout["x"][0].byteorder == ">",
        point_step=points.itemsize,
        row_step=width * points.itemsize + row_padding,
        data=b"".join(rows),
    )


def structured(xyz, dtype=(("x", "<f4"), ("y", "<f4"), ("z", "<f4"))):
    points = np.zeros(len(xyz), dtype if isinstance(dtype, np.dtype) else list(dtype))
    points["x"], points["y"], points["z"] = np.transpose(xyz)
    return points


def intrinsics(focal, cx, cy):
    return np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1.0]])


def camera_info(size, k, p=None, d=(), model="plumb_bob", binning=0, roi=(0, 0, 0, 0), r=None):
    p = np.zeros((3, 4)) if p is None else np.pad(p, ((0, 0), (0, 4 - p.shape[1])))
    return Fields(
        width=size[0],
        height=size[1],
        distortion_model=model,
        d=list(d),
        k=k.ravel(),
        p=p.ravel(),
        r=(np.eye(3) if r is None else r).ravel(),
        binning_x=binning,
        binning_y=binning,
        roi=Fields(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
    )


def transforms(*links, stamp_s=0.0):
    """Each link is a parent, a child and an x translation."""
    return Fields(
        transforms=[
            Fields(
                header=header_of(round(stamp_s * 1e9), parent),
                child_frame_id=child,
                transform=Fields(
                    translation=Fields(x=x, y=0, z=0),
                    rotation=_OPTICAL if child == "camera" else _LEVEL,
                ),
            )
            for parent, child, x in links
        ]
    )
