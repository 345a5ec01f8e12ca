"""The nodes' executables."""

import contextlib
import itertools
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from gccg_ros.errors import GccgError

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def synchronizer() -> int:
    return _run("synchronizer")


def generator() -> int:
    return _run("generator")


def localizer() -> int:
    return _run("localizer")


def replay() -> int:
    return _run("replay")


def overhead() -> int:
    """The synchronizer and the generator in one process."""
    return _run("synchronizer", "generator")


def all_nodes() -> int:
    """Those two and the localizer in one process."""
    return _run("synchronizer", "generator", "localizer")


def _run(*names: str) -> int:
    use_large_segment()
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        from gccg_ros import files
        from gccg_ros.ahead import give_opencv_one_thread

        classes = [pkgutil.resolve_name(f"gccg_ros.nodes.{n}:{n.title()}Node") for n in names]
    except ImportError as error:
        print(
            f"{names[0]}: {sys.executable} cannot import {error.name}. Source ROS 2, install "
            "gccg_ros's dependencies for this interpreter, and if they are in a virtual "
            "environment build with 'python -m colcon build'.",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 0
    give_opencv_one_thread()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        files.on_stop_signals()
        with contextlib.ExitStack() as stack:
            options = {"shares_process": True} if len(classes) > 1 else {}
            # The last is made first and closed last, so that no node sends to one that has gone.
            nodes = [stack.enter_context(contextlib.closing(c(**options))) for c in classes[::-1]]
            for later, earlier in itertools.pairwise(nodes):
                earlier.output.receiver = later.input
            if "localizer" in names[1:]:
                nodes[-1].motion.receiver = nodes[0].motion
            _spin(rclpy.get_global_executor(), nodes)
    except KeyboardInterrupt:
        pass
    except (GccgError, OSError) as error:
        rclpy.logging.get_logger(names[0]).fatal(str(error))
        return 1
    finally:
        rclpy.try_shutdown()
    return 0


def _spin(executor: Any, nodes: list[Any]) -> None:
    """The nodes' own threads must end before the context does, so signals only raise a flag."""
    from gccg_ros import files

    signals: list[int] = []
    files.on_stop_signals(lambda number, _: signals.append(number))
    for node in nodes:
        executor.add_node(node)
    while not signals and not any(node.finished for node in nodes):
        executor.spin_once(timeout_sec=0.1)
    for node in nodes:
        if node.failure is not None:
            raise node.failure


def use_large_segment() -> None:
    """Use the shipped Fast DDS profile, unless the user has made a choice that it would undo."""
    own_profile = any(name in os.environ for name in _PROFILE_VARIABLES)
    own_profile |= Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    own_profile |= Path("DEFAULT_FASTDDS_PROFILES.xml").exists()
    own_transports = "FASTDDS_BUILTIN_TRANSPORTS" in os.environ
    # Humble confines only its own transports to the loopback, not those of a profile.
    confined = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    if not (own_profile or own_transports or confined):
        profile = str(Path(__file__).with_name("fastdds.xml"))
        os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, profile))
