"""sensor_msgs/Image and CompressedImage to RGB."""

import io

import cv2
import numpy as np
import PIL.Image

from gccg_ros.errors import FrameError
from gccg_ros.limits import require_image_size
from gccg_ros.sensors.messages import Message

_CONVERSIONS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # OpenCV's short names start from the second row's second pixel, ROS's from the first pixel.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_ENCODINGS = {
    f"{name}{8 * size}": (size, channels, conversion)
    for name, (channels, conversion) in _CONVERSIONS.items()
    for size in (1, 2)
}
"""Bytes a value, values a pixel, and OpenCV's conversion."""
# As cv_bridge names an image whose channels are in OpenCV's order. 16UC1 is a depth image.
_ENCODINGS |= {
    f"{b}uc{n}": _ENCODINGS[f"{c}{b}"] for b in (8, 16) for n, c in ((3, "bgr"), (4, "bgra"))
}
_ENCODINGS |= {"8uc1": _ENCODINGS["mono8"]}
_ENCODINGS |= dict.fromkeys(["yuv422", "uyvy"], (1, 2, cv2.COLOR_YUV2RGB_UYVY))
_ENCODINGS |= dict.fromkeys(["yuv422_yuy2", "yuyv"], (1, 2, cv2.COLOR_YUV2RGB_YUY2))
_ENCODINGS |= {"nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12), "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21)}


class BitDepth:
    """How many of 16 bits one camera uses, by the brightest value that it has sent."""

    def __init__(self) -> None:
        self._bits = 8

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        bits = int(values.max()).bit_length()
        self._bits = max(self._bits, bits + bits % 2)
        return (values >> (self._bits - 8)).astype(np.uint8)


def decode_image(message: Message, depth: BitDepth | None = None) -> np.ndarray:
    """(height, width, 3) uint8."""
    depth = depth or BitDepth()
    if hasattr(message, "format"):
        return _decompress(message, depth)
    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS:
        raise FrameError(
            f"The encoding '{message.encoding}' does not say which colours it holds. "
            f"Connect a camera with one of: {', '.join(_ENCODINGS)}."
        )
    value_bytes, channels, conversion = _ENCODINGS[encoding]
    planar = encoding.startswith("nv")
    rows = message.height * 3 // 2 if planar else message.height
    pixels = np.ascontiguousarray(unpack_rows(message, rows, channels * value_bytes))
    if value_bytes == 2:
        values = pixels.view(">u2" if message.is_bigendian else "<u2")
        pixels = depth.to_bytes(values[..., :3])  # Alpha would fill all bits.
        conversion = _ENCODINGS[encoding.replace("a16", "16").replace("uc4", "uc3")][2]
    if (channels == 2 or planar) and (message.width % 2 or (planar and message.height % 2)):
        raise FrameError(f"A {encoding} image cannot be {message.width} x {message.height} pixels.")
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def unpack_rows(message: Message, rows: int, pixel_bytes: int) -> np.ndarray:
    """The bytes of an Image as (rows, width, pixel_bytes), without the rows' padding."""
    require_image_size(message.width, message.height)
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * pixel_bytes
    if message.step < row_bytes or len(data) < rows * message.step:
        raise FrameError(
            f"A {message.width} x {message.height} {message.encoding} image needs a step of at "
            f"least {row_bytes} and {rows * max(message.step, row_bytes)} bytes, but has step "
            f"{message.step} and {len(data)} bytes. Check the camera's driver."
        )
    padded = data[: rows * message.step].reshape(rows, message.step)
    return padded[:, :row_bytes].reshape(rows, message.width, pixel_bytes)


def _decompress(message: Message, depth: BitDepth) -> np.ndarray:
    source_encoding = message.format.partition(";")[0].strip().lower()
    if "compresseddepth" in message.format.lower():
        raise FrameError(f"'{message.format}' is a depth image. Connect a colour or grey camera.")
    try:
        with PIL.Image.open(io.BytesIO(message.data), formats=["JPEG", "PNG", "TIFF"]) as image:
            require_image_size(*image.size)  # Known from the header, before any work is done.
            if image.mode.startswith("I"):
                pixels = depth.to_bytes(np.asarray(image))
            elif (
                "16" in source_encoding and image.mode.startswith("RGB") and image.format != "JPEG"
            ):
                pixels = _deep_colour(message.data, depth)
            else:
                pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise FrameError(
            f"The compressed image ('{message.format}') is damaged, or is not JPEG, PNG or TIFF "
            f"({type(error).__name__}). Decode video to images first."
        ) from None
    if pixels.ndim == 3:
        return pixels
    mosaic = source_encoding.startswith("bayer") and source_encoding in _ENCODINGS
    return cv2.cvtColor(pixels, _ENCODINGS[source_encoding if mosaic else "mono8"][2])


def _deep_colour(data: bytes, depth: BitDepth) -> np.ndarray:
    """Pillow would keep only the high byte."""
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is None or bgr.dtype.kind != "u":
        raise ValueError
    return cv2.cvtColor(depth.to_bytes(bgr), cv2.COLOR_BGR2RGB)
