"""The largest inputs. Each is checked before the input is decoded."""

from gccg_ros.errors import FrameError

MAX_IMAGE_SIDE_PX = 16_384
MAX_IMAGE_PIXELS = 64_000_000
MAX_POINTS = 10_000_000
MAX_TEXT_BYTES = 256 << 20


def require_image_size(width_px: int, height_px: int, what: object = "An image") -> None:
    too_large = max(width_px, height_px) > MAX_IMAGE_SIDE_PX
    if too_large or width_px * height_px > MAX_IMAGE_PIXELS or min(width_px, height_px) < 1:
        raise FrameError(
            f"{what} of {width_px} x {height_px} pixels is empty or over the limits of "
            f"{MAX_IMAGE_SIDE_PX} a side and {MAX_IMAGE_PIXELS:,} in all. Check where it is from."
        )


def require_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise FrameError(
            f"A scan of {count:,} points is over the limit of {MAX_POINTS:,}. "
            "Give single scans, not a map."
        )
