"""Rigid transforms as 4 x 4 arrays, named `target_from_source`. Points are 3 x N."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gccg_ros.compiled import kernel


def rigid(rotation: ArrayLike, translation_m: ArrayLike) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation_m
    return matrix


def from_euler(
    translation_m: ArrayLike, yaw_rad: float = 0.0, pitch_rad: float = 0.0, roll_rad: float = 0.0
) -> np.ndarray:
    """Roll about x, then pitch about y, then yaw about z, all about fixed axes (REP 103)."""
    rotation = Rotation.from_euler("xyz", [roll_rad, pitch_rad, yaw_rad])
    return rigid(rotation.as_matrix(), translation_m)


def inverse(target_from_source: np.ndarray) -> np.ndarray:
    rotation = target_from_source[:3, :3].T
    return rigid(rotation, -rotation @ target_from_source[:3, 3])


def apply(target_from_source: np.ndarray, points_source_m: np.ndarray) -> np.ndarray:
    """The points in the target frame, as float32."""
    matrix = np.ascontiguousarray(target_from_source, np.float32)
    return _apply(matrix, np.ascontiguousarray(points_source_m, np.float32))


@kernel
def _apply(matrix: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Not a matrix product: BLAS would start threads that then spin beside the network's."""
    moved = np.empty_like(points_m)
    x_m, y_m, z_m = points_m[0], points_m[1], points_m[2]
    for axis in range(3):
        a = matrix[axis, 0]
        b = matrix[axis, 1]
        c = matrix[axis, 2]
        d = matrix[axis, 3]
        out = moved[axis]
        for i in range(len(out)):
            out[i] = a * x_m[i] + b * y_m[i] + c * z_m[i] + d
    return moved


def yaw_of(target_from_source: np.ndarray) -> float:
    """The direction of the source's x axis, in radians counter-clockwise from the target's."""
    return float(np.arctan2(target_from_source[1, 0], target_from_source[0, 0]))


BODY_FROM_OPTICAL = rigid([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], [0, 0, 0])
"""From a camera's optical axes (right, down, forward) to forward, left, up."""


def from_quaternion(translation_m: ArrayLike, xyzw: ArrayLike) -> np.ndarray:
    return rigid(Rotation.from_quat(xyzw).as_matrix(), translation_m)


def quaternion_of(target_from_source: np.ndarray) -> np.ndarray:
    """x, y, z, w."""
    return Rotation.from_matrix(target_from_source[:3, :3]).as_quat()


def to_twist(motion: np.ndarray) -> np.ndarray:
    """Translation and rotation vector. Scaling it scales a small motion."""
    return np.concatenate([motion[:3, 3], Rotation.from_matrix(motion[:3, :3]).as_rotvec()])


def from_twist(twist: np.ndarray) -> np.ndarray:
    return rigid(Rotation.from_rotvec(twist[3:]).as_matrix(), twist[:3])


def interpolate(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    """Linear in position and along the shortest arc in rotation, as tf2 does it."""
    return start @ from_twist(to_twist(inverse(start) @ end) * share)


def planar(target_from_source: np.ndarray) -> np.ndarray:
    """Only x, y and yaw."""
    return from_planar(*to_planar(target_from_source))


def to_planar(target_from_source: np.ndarray) -> np.ndarray:
    """x, y and yaw."""
    return np.array([*target_from_source[:2, 3], yaw_of(target_from_source)])


def from_planar(x_m: float, y_m: float, yaw_rad: float = 0.0) -> np.ndarray:
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[cos, -sin, 0, x_m], [sin, cos, 0, y_m], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def planar_exp(error: np.ndarray) -> np.ndarray:
    """The motion along an arc that starts in the direction (x, y) and turns by yaw."""
    half_turn = from_planar(0, 0, error[2] / 2)
    return half_turn @ from_planar(*error[:2] * np.sinc(error[2] / 2 / np.pi)) @ half_turn


def planar_log(motion: np.ndarray) -> np.ndarray:
    """The inverse of `planar_exp`. It is linear in a turn about any point, however far."""
    yaw_rad = yaw_of(motion)
    chord_m = motion[:2, 3] @ from_planar(0, 0, yaw_rad / 2)[:2, :2]
    return np.array([*chord_m / np.sinc(yaw_rad / 2 / np.pi), yaw_rad])


def adjoint(target_from_source: np.ndarray) -> np.ndarray:
    """Takes a small planar error (x, y, yaw) about the source frame to one about the target."""
    x_m, y_m, yaw_rad = to_planar(target_from_source)
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[cos, -sin, y_m], [sin, cos, -x_m], [0, 0, 1]])


def affine(target_from_source: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix that takes (x, y, 1) on the source's ground to the target's."""
    return target_from_source[np.ix_([0, 1, 3], [0, 1, 3])]
