"""Checks of a bag's topics and TF."""

import itertools
from collections.abc import Iterator

import numpy as np

from gccg_ros.cli.checks.finding import FAULT, OK, Finding
from gccg_ros.errors import FrameError
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag import BagSource
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.sensors.messages import stamp_of

_MESSAGES = 20


def list_topics(bag: Bag) -> Iterator[Finding]:
    for name, topic in sorted(bag.topics.items()):
        text = f"{topic.count} x {topic.kind}"
        if topic.kind in kinds.IMAGES + kinds.CLOUDS:
            first = itertools.islice(bag.messages([name]), _MESSAGES)
            stamps_ns = [stamp_of(message) for _, message in first]
            period_ns = np.median(np.diff(stamps_ns)) if len(stamps_ns) > 1 else None
            if period_ns is not None and period_ns <= 0:
                yield Finding(
                    FAULT, name, f"{text}, whose stamps do not advance. Stamp them in the driver."
                )
                continue
            text += f", {1e9 / period_ns:.1f} Hz" if period_ns else ""
            text += f", from {stamps_ns[0] / 1e9:.3f} s" if stamps_ns else ""
        yield Finding(OK, name, text)


def check_tf(source: BagSource) -> Iterator[Finding]:
    assembler = source.assembler()
    pair = next(source.assemble(assembler), None)
    if pair is None:
        return
    for topic, frame in assembler.frames.items():
        try:
            yield Finding(
                OK,
                f"TF for {topic}",
                " -> ".join(assembler.transforms.path(pair.base_frame, frame)),
            )
        except FrameError as error:
            yield Finding(
                FAULT, f"TF for {topic}", f"{error} For a bag, --calibration FILE can supply it."
            )
