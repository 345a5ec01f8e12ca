"""Real nodes as processes, and a probe that talks to them over real DDS."""

import contextlib
import ctypes
import fcntl
import importlib
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import defaultdict

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor

from gccg_ros.nodes import wire
from gccg_ros.recordings.frame_messages import frame_messages
from support import ROOT

_CLONE_NEWNET, _SIOCSIFFLAGS, _UP_LOOPBACK_RUNNING = 0x40000000, 0x8914, 0x49
_DOMAINS = (1 + (os.getpid() + n) % 100 for n in itertools.count())
_PROFILE = ROOT / "gccg_ros/nodes/fastdds.xml"


@contextlib.contextmanager
def loopback_only():
    """Move this thread, and all that it starts, to a network of its own. That needs root."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:  # noqa: PTH123
        moved = libc.unshare(_CLONE_NEWNET) == 0
        if moved:
            with socket.socket() as control:
                fcntl.ioctl(
                    control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_LOOPBACK_RUNNING)
                )
        try:
            yield
        finally:
            assert not moved or libc.setns(original.fileno(), _CLONE_NEWNET) == 0


class Ros:
    def __init__(self, folder, monkeypatch):
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        monkeypatch.setenv("ROS_DOMAIN_ID", str(next(_DOMAINS)))
        monkeypatch.setenv("ROS_LOG_DIR", str(folder))
        self._folder, self._processes, self._publishers = folder, [], {}
        self._context = rclpy.Context()
        with monkeypatch.context() as as_a_driver:  # The nodes must find the profile themselves.
            as_a_driver.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(_PROFILE))
            self._context.init()
            self.node = rclpy.create_node("probe", context=self._context)
        self.executor = SingleThreadedExecutor(context=self._context)
        self.executor.add_node(self.node)
        self.statuses = defaultdict(list)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 200)

    def start(self, name, *ros_arguments, **parameters):
        arguments = [
            a
            for key, value in parameters.items()
            for a in ("-p", f"{key}:={json.dumps(value, default=str)}")
        ]
        script = f"import sys; from gccg_ros.nodes.main import {name}; sys.exit({name}())"
        command = [sys.executable, "-c", script, "--ros-args", *ros_arguments, *arguments]
        log = self._folder / f"{name}{len(self._processes)}.txt"
        with log.open("w") as file:
            process = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT)
        process.log = log
        self._processes.append(process)
        return process

    def listen(self, kind, topic, qos=100):
        received = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def publisher(self, kind, topic, qos=10):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
        return self._publishers[topic]

    def send(self, frame, qos=10, without=()):
        """Publish a frame as its sensors would."""
        self.publish(frame_messages(frame, None), qos, without)

    def publish(self, messages, qos=10, without=()):
        for topic, kind, data in messages:
            module, _, name = kind.replace("/", ".").rpartition(".")
            message_class = getattr(importlib.import_module(module), name)
            publisher = self.publisher(
                message_class, topic, wire.LATCHED if "static" in topic else qos
            )
            if topic not in without:
                publisher.publish(data)

    def until(self, condition, every=None, timeout_s=90):
        """Spin until the condition holds, calling `every` ten times a second."""
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline_s, "\n".join(
                p.log.read_text()[-3000:] for p in self._processes
            )
            if every:
                every()
            tick_s = time.monotonic() + 0.1
            while time.monotonic() < tick_s and not condition():
                self.executor.spin_once(timeout_sec=0.02)

    def status(self, node):
        """The newest diagnostics' values, and their text under 'message'."""
        return self.statuses[node][-1] if self.statuses[node] else defaultdict(str)

    def stop(self, process):
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0, process.log.read_text()
        assert "Traceback" not in process.log.read_text(), process.log.read_text()

    def close(self):
        try:
            for process in self._processes:
                if process.poll() is None:
                    self.stop(process)
        finally:
            for process in self._processes:
                process.kill()
                process.wait()
            self.executor.shutdown()
            self.node.destroy_node()
            self._context.try_shutdown()

    def _on_diagnostics(self, message):
        for status in message.status:
            values = defaultdict(str, {pair.key: pair.value for pair in status.values})
            self.statuses[status.name.rpartition("/")[2]].append(
                values | {"message": status.message, "level": status.level}
            )
