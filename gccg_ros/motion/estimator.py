"""The vehicle's motion, from its scans and, where those leave it open, its own odometry."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from gccg_ros.geometry import rigid
from gccg_ros.motion.own_motion import OwnMotion, stops_dead, with_turn
from gccg_ros.motion.registration import Cloud, Registration, register, thinned
from gccg_ros.motion.trajectory import ACCELERATION, SPLICE_SIGMA, UNKNOWN_RATE, Odometry
from gccg_ros.sensors.frame import Frame
from gccg_ros.sensors.sweep import Sweep

_KEY_SPACING_M, _KEY_INLIER_SHARE = 10.0, 0.7
_MIN_HOLD, _PLAIN_HOLD = 0.015, 0.08
"""A tunnel or an open plain stays below the first. From the second on, scans overrule wheels."""
_MAX_REGISTERED_GAP_S = 1.2
_KEPT_FIT_SHARE, _FIT_LOST_PER_M = 0.8, 0.02
"""A fit that falls faster than this is of long walls alone, at a wrong place along them."""
_MAX_JOLT_M = 0.2
_GUESS_SPACING_M, _MAX_GUESSES_A_SIDE = 1.0, 6
_SAME_RETURN_M = 0.05

_MIN_MOVE_M = 0.05
"""Less is not yet counted as way, or the noise of a standstill would add up to metres."""
_SCAN_DRIFT = np.array([0.015, 0.015, math.radians(0.02)])
"""Standard deviations of x, y and yaw after one metre. They grow with the root of the way."""
_LEVELLING_M = 300.0
"""Over this distance, roads are taken to be level on average."""
_MAX_SLOPE_RAD = math.radians(20)


@dataclass(frozen=True)
class _PlacedCloud:
    cloud: Cloud
    odom_from_lidar: np.ndarray
    stamp_ns: int


@dataclass(frozen=True)
class _Coasting:
    """How wrong the last velocity may be by now, and the pose that it has led to: x, y and yaw."""

    rate_sigma: np.ndarray
    sigma: np.ndarray

    def after(self, duration_s: float) -> "_Coasting":
        rate_sigma = np.minimum(self.rate_sigma + ACCELERATION * duration_s, UNKNOWN_RATE)
        return _Coasting(rate_sigma, self.sigma + (self.rate_sigma + rate_sigma) / 2 * duration_s)

    def left_in(self, unmeasured: np.ndarray) -> "_Coasting":
        """`unmeasured` projects onto the directions that nothing has measured."""
        share = np.sqrt(unmeasured.diagonal().clip(0))
        return _Coasting(self.rate_sigma * share, self.sigma * share)

    def since(self, before: "_Coasting", unmeasured: np.ndarray) -> tuple[np.ndarray, float]:
        """The covariance that the step adds in those directions, and its slip."""
        added = np.sqrt(self.sigma**2 - before.sigma**2)
        slip = self.left_in(unmeasured).sigma - before.left_in(unmeasured).sigma
        return unmeasured * np.outer(added, added), float(np.hypot(*slip[:2]))


class MotionEstimator:
    """Give it the frames of one drive, with rising stamps.

    A scan is laid on a key scan up to 10 m back. The beams' pattern on the ground pulls every
    registration a few centimetres toward standstill, which scan to scan would add up to a tenth
    of the way in open country. A step that nothing measures is taken at the last velocity.
    """

    def __init__(self) -> None:
        self.twist_per_s = np.zeros(6)
        """Of the base frame, over the last step."""
        self._last: Odometry | None = None
        self.frozen = False
        """Whether the newest sweep repeats the one before it."""
        self._own, self._gap_ns, self._plain = OwnMotion(), 100_000_000, False
        self._last_points_m, self._counted_at_m = np.zeros((3, 0)), np.zeros(3)
        self._coasting = _Coasting(UNKNOWN_RATE, np.zeros(3))
        self._fit = 0.0
        self._key: _PlacedCloud | None = None
        self._previous: _PlacedCloud | None = None
        self._stray: _PlacedCloud | None = None
        """The newest scan, if it fitted no earlier one."""

    def step(self, frame: Frame, sweep: Sweep, base_from_ground: np.ndarray) -> Odometry:
        """`base_from_ground` has z normal to the ground, and x along the way of travel."""
        base_from_lidar = _about_the_lidar(frame, base_from_ground)
        up = _up(base_from_ground[:3, 2], frame.odom_from_base)
        if self._last is None:
            self._last = Odometry(frame.stamp_ns, _levelled(np.eye(4), up, 1.0))
            self._stray = self._place(sweep, base_from_lidar, self._last)
            self._own.guess(frame, 1.0, 0.0, 0.0)
        else:
            self._last = self._advance(self._last, frame, sweep, base_from_lidar, up)
        self._last_points_m = sweep.points_base_m
        return self._last

    def survives_time_going_back(
        self, frame: Frame, sweep: Sweep, base_from_ground: np.ndarray
    ) -> bool:
        """If the scan is plainly the next one, only the clock has stepped, and `step` can go on."""
        base_from_lidar, last = _about_the_lidar(frame, base_from_ground), self._last
        if last is None or frame.stamp_ns == last.stamp_ns:
            return False
        due = last.odom_from_base @ _arc(self.twist_per_s * self._gap_ns * 1e-9) @ base_from_lidar
        cloud, min_fit = self._cloud(sweep, base_from_lidar), _KEPT_FIT_SHARE * self._fit
        target, found = self._register(cloud, [due], last.stamp_ns, min_fit)
        if target is None or found is None or found.hold.min() < _MIN_HOLD:
            return False
        if math.dist((target.odom_from_lidar @ found.target_from_source)[:3, 3], due[:3, 3]) > 0.3:
            return False
        then_ns = frame.stamp_ns - self._gap_ns
        self._last, self._stray = dataclasses.replace(last, stamp_ns=then_ns), None
        self._previous = self._previous and dataclasses.replace(self._previous, stamp_ns=then_ns)
        return True

    def _advance(
        self,
        last: Odometry,
        frame: Frame,
        sweep: Sweep,
        base_from_lidar: np.ndarray,
        up: np.ndarray,
    ) -> Odometry:
        self._gap_ns = frame.stamp_ns - last.stamp_ns
        gap_s, speed_m_s = self._gap_ns * 1e-9, float(np.linalg.norm(self.twist_per_s[:3]))
        speed_unknown = self._coasting.rate_sigma[0] >= UNKNOWN_RATE[0]
        coasting = self._coasting.after(gap_s)
        wheels, turn_rad, own_variance = self._own.guess(
            frame, gap_s, speed_m_s, self._coasting.rate_sigma[0]
        )
        arc = _arc(self.twist_per_s * gap_s)
        arc = arc if turn_rad is None else with_turn(arc, turn_rad)
        coasted = last.odom_from_base @ arc @ base_from_lidar
        predicted = coasted if wheels is None else last.odom_from_base @ wheels @ base_from_lidar

        self.frozen = self._repeats(sweep, stops_dead(speed_m_s, gap_s))
        cloud = None if self.frozen else self._cloud(sweep, base_from_lidar)
        guesses = _along_the_way(predicted, 2 * coasting.sigma[0] if wheels is None else 0.0)
        if math.dist(predicted[:3, 3], coasted[:3, 3]) > _GUESS_SPACING_M / 2:
            guesses.append(coasted)
        way_m = math.dist(predicted[:3, 3], (last.odom_from_base @ base_from_lidar)[:3, 3])
        min_fit = _KEPT_FIT_SHARE * self._fit - _FIT_LOST_PER_M * way_m
        target, found = self._register(cloud, guesses, frame.stamp_ns, min_fit)
        odom_from_lidar, scanned, surprise = predicted, np.zeros((3, 3)), np.zeros(3)
        loose = found is None or bool(found.hold.min() < _PLAIN_HOLD)
        if target is not None and found is not None:
            odom_from_lidar, scanned = _blended(predicted, target, found, _MIN_HOLD)
            if last.measured and target is not self._stray and found.hold.max() >= _MIN_HOLD:
                by_scans = odom_from_lidar @ rigid.inverse(base_from_lidar)
                self._own.learn(rigid.inverse(last.odom_from_base) @ by_scans, not loose)
            if loose and (wheels is not None or not speed_unknown):
                surprise = rigid.to_planar(rigid.inverse(predicted) @ odom_from_lidar)
            if wheels is not None and (
                speed_unknown or not _jolts(predicted, odom_from_lidar, coasted)
            ):
                odom_from_lidar, scanned = _blended(predicted, target, found, _PLAIN_HOLD)
        odom_from_base = odom_from_lidar @ rigid.inverse(base_from_lidar)
        step = rigid.inverse(last.odom_from_base) @ odom_from_base
        moved_m = math.dist(odom_from_base[:3, 3], self._counted_at_m)
        if moved_m < _MIN_MOVE_M:
            moved_m = 0.0
        else:
            self._counted_at_m = odom_from_base[:3, 3]

        rest = np.eye(3) - scanned
        # Where the scans hold little, a surprise is as likely to be their error as news.
        covariance, slip_m = scanned * _SCAN_DRIFT**2 * moved_m + np.outer(surprise, surprise), 0.0
        covariance += rest @ np.diag(own_variance) @ rest
        # Scans that held well until now, and fit nothing all at once, may be of another place.
        broken = self._plain and cloud is not None and gap_s <= _MAX_REGISTERED_GAP_S
        if wheels is not None:
            self._coasting = _Coasting(np.zeros(3), np.zeros(3))
        else:
            rest[2, 2] *= turn_rad is None
            guessed, slip_m = coasting.since(self._coasting, rest)
            covariance, self._coasting = covariance + guessed, coasting.left_in(rest)
        if (
            self._key
            and target is not None
            and target is self._stray
            and (broken or wheels is None)
        ):
            # These scans fit each other, but none before them.
            covariance += np.diag(SPLICE_SIGMA**2)
            slip_m += SPLICE_SIGMA[0]
        measured = slip_m == 0 and not (broken and found is None)
        if found is not None:
            self._plain = bool(found.hold.min() >= _MIN_HOLD)
        elif gap_s > _MAX_REGISTERED_GAP_S or not self._recent(self._previous, frame.stamp_ns):
            self._plain = False
        # A step that makes up for coasting is no velocity.
        if wheels is not None or (target is not None and self._stray in (None, target)):
            self.twist_per_s = _twist(step) / gap_s

        to_odom = rigid.adjoint(odom_from_lidar)
        odometry = Odometry(
            frame.stamp_ns,
            _levelled(odom_from_base, up, min(moved_m / _LEVELLING_M, 1.0)),
            last.covariance + to_odom @ covariance @ to_odom.T,
            last.distance_m + moved_m,
            last.loose_m + moved_m * loose,
            last.slip_m + slip_m,
            measured,
            self._own.crab_rad,
        )
        if cloud is not None:
            if speed_unknown and sweep.offsets_s is not None:
                cloud, target = self._cloud(sweep, base_from_lidar) or cloud, None
            placed = _PlacedCloud(cloud, odometry.odom_from_base @ base_from_lidar, frame.stamp_ns)
            self._remember(placed, odom_from_lidar, target, found)
        return odometry

    def _repeats(self, sweep: Sweep, too_fast_to_stop: bool) -> bool:
        """Exactly; or nearly, where that cannot be a standstill or a featureless way."""
        now_m, before_m = sweep.points_base_m, self._last_points_m
        if now_m.shape != before_m.shape:
            return False
        alike = np.abs(now_m[:, ::50] - before_m[:, ::50]).max(axis=0) < _SAME_RETURN_M
        suspect = self.frozen or (self._plain and too_fast_to_stop)
        return np.array_equal(now_m, before_m) or bool(suspect and alike.mean() > 0.98)

    @staticmethod
    def _recent(scan: _PlacedCloud | None, stamp_ns: int) -> bool:
        return scan is not None and stamp_ns - scan.stamp_ns <= _MAX_REGISTERED_GAP_S * 1e9

    def _cloud(self, sweep: Sweep, base_from_lidar: np.ndarray) -> Cloud | None:
        points_base_m = sweep.deskewed(self.twist_per_s).points_base_m
        return thinned(rigid.apply(rigid.inverse(base_from_lidar), points_base_m))

    def _place(
        self, sweep: Sweep, base_from_lidar: np.ndarray, odometry: Odometry
    ) -> _PlacedCloud | None:
        cloud, pose = self._cloud(sweep, base_from_lidar), odometry.odom_from_base
        return _PlacedCloud(cloud, pose @ base_from_lidar, odometry.stamp_ns) if cloud else None

    def _register(
        self, cloud: Cloud | None, guesses: list[np.ndarray], stamp_ns: int, min_fit: float
    ) -> tuple[_PlacedCloud | None, Registration | None]:
        """To the first that fits of the key scan, the last one that fitted, and the very last."""
        if cloud is None:
            return None, None
        targets = [self._key, self._previous] if self._recent(self._previous, stamp_ns) else []
        targets += [self._stray] if self._recent(self._stray, stamp_ns) else []
        for target in {id(target): target for target in targets if target}.values():
            target_from_odom = rigid.inverse(target.odom_from_lidar)
            found = register(target.cloud, cloud, [target_from_odom @ each for each in guesses])
            if found and (found.fit >= min_fit or target is self._stray):
                return target, found
        return None, None

    def _remember(
        self,
        placed: _PlacedCloud,
        before_levelling: np.ndarray,
        target: _PlacedCloud | None,
        found: Registration | None,
    ) -> None:
        if found is None:
            self._stray = placed
            return
        self._key = placed
        if target is not None and found.inlier_share > _KEY_INLIER_SHARE:
            now_from_target = rigid.inverse(before_levelling) @ target.odom_from_lidar
            if np.linalg.norm(now_from_target[:3, 3]) < _KEY_SPACING_M:
                pose = placed.odom_from_lidar @ now_from_target
                self._key = dataclasses.replace(target, odom_from_lidar=pose)
        self._previous, self._stray, self._fit = placed, None, found.fit


def _about_the_lidar(frame: Frame, base_from_ground: np.ndarray) -> np.ndarray:
    """A level frame at the LiDAR, so that nothing depends on where the base frame is."""
    return rigid.rigid(base_from_ground[:3, :3], frame.scans[0].base_from_lidar[:3, 3])


def _along_the_way(pose: np.ndarray, reach_m: float) -> list[np.ndarray]:
    """Guesses ahead of a pose and behind it, the nearest first."""
    count = min(round(reach_m / _GUESS_SPACING_M), _MAX_GUESSES_A_SIDE)
    spacing_m = max(reach_m / max(count, 1), _GUESS_SPACING_M)
    return [
        pose @ rigid.from_planar(n * spacing_m, 0)
        for n in sorted(range(-count, count + 1), key=abs)
    ]


def _jolts(by_wheels: np.ndarray, by_scans: np.ndarray, coasted: np.ndarray) -> bool:
    """Whether the wheels have changed pace far more than the scans, as when they stick."""
    wheels_m, scans_m = (math.dist(pose[:3, 3], coasted[:3, 3]) for pose in (by_wheels, by_scans))
    return wheels_m > scans_m + _MAX_JOLT_M


def _blended(
    predicted: np.ndarray, target: _PlacedCloud, found: Registration, min_hold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The registered pose in the directions that the scans fix, and the prediction in the rest.

    Also the projector onto the former, in x, y and yaw.
    """
    registered = target.odom_from_lidar @ found.target_from_source
    weak, rest = found.directions[:, found.hold < min_hold], np.zeros((3, 3))
    rest[:2, :2] = weak @ weak.T
    rest[2, 2] = weak.shape[1] == 2  # Bare ground fixes no heading either.
    back = rest @ rigid.to_planar(rigid.inverse(registered) @ predicted)
    return registered @ rigid.from_planar(*back), np.eye(3) - rest


def _arc(twist: np.ndarray) -> np.ndarray:
    """The motion at a constant twist: its chord points halfway through the turn."""
    half_turn = rigid.from_twist(twist * [0, 0, 0, 0.5, 0.5, 0.5])
    return half_turn @ rigid.from_euler(twist[:3]) @ half_turn


def _twist(step: np.ndarray) -> np.ndarray:
    """The inverse of `_arc`."""
    twist = rigid.to_twist(step)
    twist[:3] = twist[:3] @ rigid.from_twist(twist / 2)[:3, :3]
    return twist


def _up(ground_normal: np.ndarray, odom_from_base: np.ndarray | None) -> np.ndarray:
    """Against gravity, in the base frame: by the vehicle's own attitude if that is plausible."""
    own = None if odom_from_base is None else odom_from_base[2, :3]
    plausible = own is not None and own @ ground_normal > math.cos(_MAX_SLOPE_RAD)
    return own if own is not None and plausible else ground_normal


def _levelled(odom_from_base: np.ndarray, up_base: np.ndarray, share: float) -> np.ndarray:
    """Tilted on the spot, by that share of the angle that would make `up_base` vertical."""
    up = odom_from_base[:3, :3] @ up_base
    axis = np.array([up[1], -up[0], 0.0])
    turn = axis * share / np.sinc(math.atan2(np.linalg.norm(axis), up[2]) / math.pi)
    # Through a quaternion, or rounding would feed back through the key scan and grow.
    attitude = Rotation.from_rotvec(turn) * Rotation.from_matrix(odom_from_base[:3, :3])
    return rigid.rigid(attitude.as_matrix(), odom_from_base[:3, 3])
