"""All that programs may rely on, a fact on each line. `make surface` pins the new ones, and removes none."""

import inspect
from importlib import import_module
from pathlib import Path

import click
import yaml

import fleet_rlm
from fleet_rlm.api.app import specification
from fleet_rlm.cli.main import main
from fleet_rlm.mcp.server import Tools
from fleet_rlm.runtime.settings import Settings
from fleet_rlm.runtime.tools import discover_tools

FILE = Path(__file__).parents[1] / "stored/surface.txt"
BY_PATH = {
    "runtime.agent.agent": ["FleetAgent"],
    "runtime.agent.signatures": ["RLMReActChatSignature", "SummarizeLongDocument", "AnalyzeChunk", "AnswerFromFiles"],
    "runtime.tools._marker": ["tool_fn"],
    "runtime.tools": ["discover_tools"],
    "runtime.config": ["configure_planner_from_env"],
    "domain.answer": ["merge_findings"],
    "integrations.providers.daytona.interpreter": ["DaytonaInterpreter"],
}
BY_USE = {
    "Fleet.chat()": "chat.conversation.Conversation",
    "Fleet.chats": "chat.records.ChatRecords",
    "Fleet.refactor": "refactor.projects.Projects",
    "Fleet.eval": "evaluation.evaluations.Evaluations",
}
RESULTS = ["plan.Draft", "check.Check", "refactoring.ProjectState", "views.Overview", "views.Dossier"]
RESULTS += ["evaluation.Mined", "evaluation.Evaluation", "evaluation.Tuning", "check.Exploration"]


def _at(path):
    module, _, name = f"fleet_rlm.{path}".rpartition(".")
    return getattr(import_module(module), name)


def _call(name, function):
    given = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    named = [
        parameter for parameter in given if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    yield f"{name} needs {', '.join(parameter.name for parameter in named if parameter.default is parameter.empty) or 'nothing'}"
    for position, parameter in enumerate(given, 1):
        if parameter not in named or parameter.default is not parameter.empty:
            is_plain = isinstance(parameter.default, str | int | float | tuple | None)
            place = f", at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
            yield f"{name} takes {parameter.name}{f' = {parameter.default!r}' if is_plain else ''}{place}"


def _members(name, kind):
    for member in (attribute for attribute in dir(kind) if not attribute.startswith("_")):
        owner = next((base for base in kind.__mro__ if member in vars(base)), object)
        if owner.__module__.startswith("fleet_rlm") and not member.startswith("model_"):
            found = getattr(kind, member)
            yield from _call(f"{name}.{member}", found) if inspect.isfunction(found) else [f"{name}.{member}"]


def _python():
    for path in [*fleet_rlm.__all__, *(f"{module}.{name}" for module, names in BY_PATH.items() for name in names)]:
        found = _at(path)
        if hasattr(found, "model_fields"):
            yield from (f"{path}.{field}" for field in found.model_fields)
        else:
            yield from _call(path, found.__init__ if inspect.isclass(found) else found)
            yield from _members(path, found) if inspect.isclass(found) else ()
    for name, path in BY_USE.items():
        yield from _members(name, _at(path))


def _command(name, command):
    yield name
    for position, parameter in enumerate(command.params, 1):
        words = parameter.opts if isinstance(parameter, click.Option) else [f"{parameter.name.upper()}, at {position}"]
        yield from (f"{name} {word}{', needed' if parameter.required else ''}" for word in words)
    for word, below in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", below)


def _types(schema):
    for option in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from _types(option)
    if "items" in schema:
        yield from (f"list of {word}" for word in _types(schema["items"]))
    elif values := [schema["const"]] if "const" in schema else schema.get("enum"):
        yield from map(repr, values)
    elif word := schema.get("$ref", "").rpartition("/")[2] or schema.get("type"):
        yield word


def _schemas():
    api = yaml.safe_load(specification())
    schemas = api["components"]["schemas"]
    for kind in (_at(f"domain.{result}") for result in RESULTS):
        own = kind.model_json_schema(mode="serialization")
        schemas = own.pop("$defs", {}) | {kind.__name__: own} | schemas
    for name, schema in schemas.items():
        yield from (f"schema {name} is {word}" for word in _types(schema) if word != "object")
        for field, shape in schema.get("properties", {}).items():
            needed = ", always" if field in schema.get("required", ()) else ""
            yield from (f"schema {name}.{field}: {word}{needed}" for word in list(_types(shape)) or ["anything"])
    yield from (f"route WS {path}" for path in api["x-websockets"])
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            route, (status, _) = f"route {method.upper()} {path}", min(operation["responses"].items())
            yield f"{route} gives {status}"
            yield from (
                f"{route} {'needs' if p['required'] else 'takes'} {p['name']}" for p in operation.get("parameters", ())
            )


def _pages():
    for module in ("workbench", "plans", "missions", "chats", "projects", "volumes", "settings"):
        yield from (
            f"page {route.path}"
            for route in _at(f"web.pages.{module}.routes").routes
            if "GET" in getattr(route, "methods", ())
        )


def facts():
    return {
        *(f"python {fact}" for fact in _python()),
        *_command("command fleet-rlm", main),
        *(f"setting {name}" for name in Settings.model_fields),
        *_schemas(),
        *_pages(),
        *_members("mcp tools", Tools),
        *(line for tool in discover_tools() for line in _call(f"tool {tool.__name__}", tool)),
    }


if __name__ == "__main__":
    pinned = FILE.read_text().splitlines() if FILE.exists() else ()
    FILE.write_text("".join(f"{fact}\n" for fact in sorted({*pinned, *facts()})))
