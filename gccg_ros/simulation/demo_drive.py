"""A drive through the one orthophoto that ships, in an area that no model was trained on."""

import json
from pathlib import Path

import cv2
import numpy as np
import rasterio
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps.gdal import geotiff_bytes
from gccg_ros.simulation.drive import LOOKAHEAD_M, PERIOD_S, SimulatedDrive
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rig import Rig, roof_rig
from gccg_ros.simulation.route import Route
from gccg_ros.simulation.sensors import FAIR_DAY

_FOLDER = Path(__file__).with_name("demo")
CORNER = GeoPose(58.35, 26.68)
"""Where the photo's top left corner is taken to be. Its true position is not published."""
_SPEED_M_S = 10.0
_START = np.datetime64("2024-05-01T12:00:00", "ns")


def demo_place() -> Place:
    labels = json.loads((_FOLDER / "labels.json").read_text())
    photo = files.read_rgb(_FOLDER / "photo.jpg")
    heights_m = np.zeros(photo.shape[:2], np.uint8)
    for building in labels["buildings"]:
        cv2.fillPoly(heights_m, [np.array(building["outline_px"], np.int32)], building["height_m"])
    pixel_m = labels["pixel_m"]
    route_m = np.array(labels["route_px"]) * [pixel_m, -pixel_m]
    land_cover = files.read_rgb(_FOLDER / "land_cover.png")[..., 0].copy()
    return Place("demo", photo, pixel_m, [route_m], land_cover, heights_m, leaf_on=False)


def write_demo_drive(out: Path, count: int, seed: int, reverse: bool = False) -> None:
    files.require_unused(out)
    place, rig, frame = demo_place(), roof_rig(), LocalFrame(CORNER)
    route = Route(place.routes_m[0][:: -1 if reverse else 1])
    if count > (most := int((route.length_m - LOOKAHEAD_M) / (_SPEED_M_S * PERIOD_S))):
        raise GccgError(f"The road is long enough for {most} frames. Ask for no more.")
    rng = np.random.default_rng(seed)
    drive = SimulatedDrive(rng, place, route.points_m, rig, _SPEED_M_S, FAIR_DAY)
    with files.atomic(out) as draft:
        sensors = {name: draft / name / "data" for name in ("image_02", "velodyne_points", "oxts")}
        for folder in sensors.values():
            folder.mkdir(parents=True)
        times = []
        for number in tqdm(range(count), unit="frame", disable=None):
            simulated, name = drive.step(), f"{number:010d}"
            files.write_image(sensors["image_02"] / f"{name}.png", simulated.frame.images[0].rgb)
            (scan,) = simulated.frame.scans
            points = np.c_[scan.points_lidar_m, scan.intensity]
            (sensors["velodyne_points"] / f"{name}.bin").write_bytes(points.astype("<f4").tobytes())
            pose = frame.to_earth(simulated.place_from_base)
            record = [pose.lat_deg, pose.lon_deg, 0, 0, 0, pose.yaw_rad] + [0] * 24
            (sensors["oxts"] / f"{name}.txt").write_text(" ".join(map(str, record)) + "\n")
            time = _START + np.timedelta64(simulated.frame.stamp_ns, "ns")
            times.append(str(time).replace("T", " ") + "\n")
        for folder in sensors.values():
            folder.with_name("timestamps.txt").write_text("".join(times))
        _write_calibration(draft, rig)
        _write_map(draft / "aerial.tif", place)


def _write_calibration(folder: Path, rig: Rig) -> None:
    def write(name: str, **entries: np.ndarray) -> None:
        lines = (
            f"{key}: {' '.join(f'{v:.9e}' for v in value.ravel())}\n"
            for key, value in entries.items()
        )
        (folder / f"calib_{name}.txt").write_text("".join(lines))

    camera, lidar_from_base = rig.camera, rigid.inverse(rig.base_from_lidar)
    camera_from_lidar = rigid.inverse(rig.base_from_camera) @ rig.base_from_lidar
    projection = [
        [camera.fx_px, 0, camera.cx_px, 0],
        [0, camera.fy_px, camera.cy_px, 0],
        [0, 0, 1, 0],
    ]
    size_px = np.array([camera.width_px, camera.height_px])
    write("cam_to_cam", R_rect_00=np.eye(3), S_rect_02=size_px, P_rect_02=np.array(projection))
    write("velo_to_cam", R=camera_from_lidar[:3, :3], T=camera_from_lidar[:3, 3])
    write("imu_to_velo", R=lidar_from_base[:3, :3], T=lidar_from_base[:3, 3])


def _write_map(path: Path, place: Place) -> None:
    crs = LocalFrame(CORNER).proj_string()
    transform = rasterio.Affine.scale(place.pixel_m, -place.pixel_m)
    path.write_bytes(geotiff_bytes(place.photo, {}, crs=crs, transform=transform))
