"""Strict stand-ins for `launch` and `launch_ros`, which record what a launch file would start.

They take only the arguments that Humble's classes do, of those that the launch files use.
"""

import runpy
import sys
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any

from support import ROOT


def resolve(value, context):
    return value.perform(context) if hasattr(value, "perform") else value


@dataclass
class LaunchConfiguration:
    name: str

    def perform(self, context):
        return context[self.name]


@dataclass
class FindPackageShare:
    package: str

    def perform(self, context):
        assert self.package == "gccg_ros"
        return str(ROOT)


@dataclass
class PathJoinSubstitution:
    parts: list

    def perform(self, context):
        return "/".join(resolve(part, context) for part in self.parts)


@dataclass
class ParameterValue:
    value: Any
    _: KW_ONLY
    value_type: type

    def perform(self, context):
        text = resolve(self.value, context)
        return (
            {"true": True, "false": False}[text]
            if self.value_type is bool
            else self.value_type(text)
        )


@dataclass
class DeclareLaunchArgument:
    name: str
    _: KW_ONLY
    default_value: Any
    description: str

    def visit(self, context):
        if self.name not in context:
            assert self.default_value is not None, f"{self.name} is required"
            context[self.name] = resolve(self.default_value, context)
        return []


@dataclass
class SetLaunchConfiguration:
    name: str
    value: str

    def visit(self, context):
        context[self.name] = self.value
        return []


@dataclass
class Shutdown:
    pass


@dataclass(kw_only=True)
class OpaqueFunction:
    function: Any

    def visit(self, context):
        return visit_all(self.function(context), context)


@dataclass
class IncludeLaunchDescription:
    source: Any
    _: KW_ONLY
    launch_arguments: list

    def visit(self, context):
        context.update(self.launch_arguments)
        return visit_file(resolve(self.source, context), context)


@dataclass(kw_only=True)
class Node:
    package: str
    executable: str
    namespace: Any
    parameters: list
    remappings: list = ()
    arguments: list = ()
    output: str = "log"
    on_exit: list | None = None

    def visit(self, context):
        arguments, values = ["-r", f"__ns:=/{resolve(self.namespace, context)}"], {}
        for item in self.parameters:
            if isinstance(item, dict):
                values |= {name: resolve(value, context) for name, value in item.items()}
            else:
                arguments += ["--params-file", resolve(item, context)]
        for name, target in self.remappings:
            arguments += ["-r", f"{name}:={resolve(target, context)}"]
        arguments = [*(resolve(word, context) for word in self.arguments), *arguments]
        assert self.on_exit is None or self.on_exit, "launch would fail when this process ends"
        ends_all = Shutdown() in (self.on_exit or ())
        own = {"arguments": arguments, "parameters": values, "ends_all": ends_all}
        return [SimpleNamespace(executable=self.executable, **own)]


def visit_all(actions, context):
    return [node for action in actions for node in action.visit(context)]


def visit_file(path, context):
    return visit_all(runpy.run_path(str(path))["generate_launch_description"](), context)


def launched_nodes(monkeypatch, name, **arguments):
    def wrapped(value, /):
        return value

    actions = DeclareLaunchArgument, OpaqueFunction, IncludeLaunchDescription
    actions += SetLaunchConfiguration, Shutdown
    modules = {
        "launch": {"LaunchDescription": wrapped},
        "launch.actions": {c.__name__: c for c in actions},
        "launch.launch_description_sources": {"PythonLaunchDescriptionSource": wrapped},
        "launch.substitutions": {
            c.__name__: c for c in (LaunchConfiguration, PathJoinSubstitution)
        },
        "launch_ros": {},
        "launch_ros.actions": {"Node": Node},
        "launch_ros.parameter_descriptions": {"ParameterValue": ParameterValue},
        "launch_ros.substitutions": {"FindPackageShare": FindPackageShare},
    }
    for module, members in modules.items():
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(**members))
    return visit_file(ROOT / "launch" / name, {key: str(value) for key, value in arguments.items()})
