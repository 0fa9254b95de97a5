"""Reads files as text, and text as JSON or YAML, with errors that name the file and the line."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from fleet_rlm.domain.declared_encoding import declared_encoding
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import WESTERN, decode, encodable

MAX_BYTES = 32 * 2**20
MAX_YAML_CHARACTERS = 2_000_000
MAX_JSON5_CHARACTERS = 1_000_000
"""json5 reads about 100,000 characters a second."""
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
_MAX_SEARCHED = 300_000
_LINES = (".jsonl", ".ndjson")
_CUT = re.compile(r" (#[^\s#].{0,40})")
_DATA = re.compile(
    r"(?:\s++|#.*+|---)*+(?:\{|\[\s*+[{\]]|- ++(?:id|description) *:|(?:features|commands|services|handoff) *:)"
)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return checked_text(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise FleetError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def checked_text(data: bytes, name: str) -> str:
    """Decodes a file whose meaning must be exact. One that is huge, binary or in a doubtful encoding is an error."""
    if len(data) > MAX_BYTES:
        raise FleetError(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MB. Split it.")
    decoded = decode(data)
    if "\0" in decoded.text:
        raise FleetError(f"{name} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text.")
    if warning := decoded.warning(name):
        if decoded.encoding not in (WESTERN, declared_encoding(decoded.text)):
            raise FleetError(f"{name} is not UTF-8, and its encoding is not certain. Save the file as UTF-8.")
        warn_once(warning)
    return decoded.text


@lru_cache
def warn_once(warning: str) -> None:
    logging.getLogger(__name__).warning(warning)


def parse_json(text: str, name: str, *, allow_comments: bool = False) -> Any:
    """Parses JSON, in which no key may appear twice. `allow_comments` also allows trailing commas."""

    def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value:
                raise FleetError(f"{place(text, name)}: one object has the key {key!r} twice. Remove one.")
        return found

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        if not (allow_comments and text.startswith(("/", ",", "]", "}"), error.pos)):
            raise FleetError(f"{name}, line {error.lineno}: {error.msg}. Correct the JSON there.") from None
        if len(text) > MAX_JSON5_CHARACTERS:
            limit = f"A file of over {MAX_JSON5_CHARACTERS:,} characters can have no comments or trailing commas"
            raise FleetError(f"{name}, line {error.lineno}: {error.msg}. {limit}. Correct the JSON there.") from None
        value = _parse_json5(text, name, unique)
    except RecursionError:
        raise _too_deep(name) from None
    except ValueError:
        raise _too_long(name) from None
    _check_size(value, name)
    return encodable(value)


def _parse_json5(text: str, name: str, make_object: Callable[[Iterable[tuple[str, Any]]], Any]) -> Any:
    import json5  # Few files need it.

    # JSON5 would drop the backslash of "\d+" in silence. An escape that it forbids makes that an error, as in JSON.
    guarded = re.sub(r"\\(.)", lambda escape: escape[0] if escape[1] in "\"'\\/bfnrtu" else r"\1", text)
    try:
        value, error, position = json5.parse(guarded, object_pairs_hook=make_object)
        value = json.loads(json.dumps(value))  # This joins the halves of an escaped emoji, which json5 leaves apart.
    except RecursionError:
        raise FleetError(f"{name} is nested too deeply for JSON with comments. Flatten it.") from None
    except ValueError:
        raise _too_long(name) from None
    if error:
        line, found = text.count("\n", 0, position) + 1, text[position : position + 1]
        unexpected = f"Unexpected {found!r}" if found else "Unexpected end"
        cause = "Invalid \\escape" if text.endswith("\\", 0, position) else unexpected
        raise FleetError(f"{name}, line {line}: {cause}. Correct the JSON there.")
    return value


def _tags(kinds: str) -> list[str]:
    return [f"tag:yaml.org,2002:{kind}" for kind in kinds.split()]


class _Loader(yaml.SafeLoader):
    """Keeps scalars as they were typed: `test: true` is a command and `id: 1.10` is not 1.1.

    It also refuses deep nesting and repeated keys. These two methods are all that we override of PyYAML's insides.
    """

    yaml_constructors = (
        yaml.SafeLoader.yaml_constructors
        | dict.fromkeys(_tags("bool int float timestamp value merge"), yaml.SafeLoader.construct_scalar)
        | dict.fromkeys(_tags("binary set omap pairs"), yaml.SafeLoader.construct_undefined)
    )

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # The scanner's time grows with the square of the depth.
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} appears twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def parse_yaml(text: str, name: str) -> Any:
    if len(text) > MAX_YAML_CHARACTERS:
        raise FleetError(f"{name} is over the limit of {MAX_YAML_CHARACTERS:,} characters for YAML. Split it.")
    try:
        value = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "indent with spaces only" if "\\t" in str(error.problem) else "a value that holds ': ' needs quotes"
        raise FleetError(f"{name}{line}: {error.problem}. Correct the YAML there; {fix}.") from None
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise FleetError(f"{name}, line {number}: YAML allows no control characters. Remove it.") from None
    except (ValueError, OverflowError):
        raise FleetError(f"{name} holds an escape or a directive that is out of range. Correct it.") from None
    except RecursionError:
        raise _too_deep(name) from None
    _check_size(value, name)
    return encodable(value)


def cut_values(text: str, name: str) -> Iterator[str]:
    """Yields a warning for each line of YAML such as `description: Fix #12`, whose end is a comment."""
    if len(text) > _MAX_SEARCHED or not re.search(r"\S +#[^\s#]", text):
        return
    with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
        for token in yaml.scan(text := tidy_yaml(text), _Loader):
            if isinstance(token, yaml.ScalarToken) and token.plain and (cut := _CUT.match(text, token.end_mark.index)):
                where = f"{name}, line {token.end_mark.line + 1}"
                yield f"{where}: YAML takes {cut[1]!r} for a comment. If it is part of the value, quote the value."


def place(text: str, name: str, *path: str | int) -> str:
    """Names the file and the line of a value, or of a repeated key, in JSON or YAML. A large file gets no line."""
    if len(text) > _MAX_SEARCHED:
        return name
    try:  # JSON is YAML too, once its tabs are spaces and its comments start with #.
        node = yaml.compose(re.sub(r"(?<![^\s,])//", " #", text.replace("\t", " ")), _Loader)
    except yaml.MarkedYAMLError as error:
        repeated = error.problem_mark if (error.problem or "").endswith("twice") else None
        return f"{name}, line {repeated.line + 1}" if repeated else name
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return name
    if node is None:
        return name
    line = node.start_mark.line
    for step in path:
        if isinstance(node, yaml.MappingNode):
            key, node = next((pair for pair in node.value if pair[0].value == step), (None, node))
            line = key.start_mark.line if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
    return f"{name}, line {line + 1}"


def parse_data(text: str, name: str) -> Any:
    """Parses JSON or YAML, as the file's name says, or else its first character."""
    suffix = Path(name).suffix.lower()
    if not text.strip():
        raise FleetError(f"{name} is empty. Check that it was saved.")
    if suffix in _LINES and not text.lstrip().startswith("["):
        values = [value for _, value in json_lines(_unfenced(text), name, "record")]
        _check_size(values, name)
        return values
    is_json = suffix not in (".yaml", ".yml") and (suffix == ".json" or text.lstrip().startswith(("{", "[")))
    return parse_json(_unfenced(text), name, allow_comments=True) if is_json else parse_yaml(tidy_yaml(text), name)


def json_lines(text: str, name: str, noun: str) -> Iterator[tuple[int, Any]]:
    """Yields the number and the value of each line that is not blank. `noun` is what an error calls a value."""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line, name)
        except FleetError:
            raise FleetError(f"{name}, line {number}: this is not JSON. Put one whole {noun} on each line.") from None
        yield number, value


def tidy_yaml(text: str) -> str:
    """Removes what pasting and editors add: a fence, no-break spaces, and tabs for indentation. No line moves."""
    text = re.sub(r"(?m)^[ \xa0]++", lambda indent: " " * len(indent[0]), _unfenced(text))
    text = re.sub(r"(?m)^([ \t]*+(?:-|(?:- )?[\w.-]++:))\xa0", r"\1 ", text)
    if re.search(r"(?m)^ ++[^\s#]", text):
        return text
    return re.sub(r"(?m)^\t++", lambda tabs: "  " * len(tabs[0]), text)


def _unfenced(text: str) -> str:
    opener, rest = re.match(r"(\s*+)```\w*+ *+(?=\n)", text), text.rstrip()
    return opener[1] + rest[opener.end() : -3] if opener and rest.endswith("\n```") else text


def is_data(text: str, name: str) -> bool:
    """Says whether a file is JSON or YAML, as opposed to prose."""
    suffix = Path(name).suffix.lower()
    if suffix in (".json", ".yaml", ".yml", *_LINES):
        return True
    return suffix not in (".md", ".markdown") and bool(_DATA.match(text))


def squeezed(key: object) -> str:
    """Returns a key in lower case and without separators, so that `depends_on` and `dependsOn` are the same."""
    return re.sub(r"[_-]", "", str(key)).lower()


def _check_size(value: object, name: str) -> None:
    level, nodes = [value], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        nodes += sum(map(len, containers))
        if nodes > MAX_VALUES:
            raise FleetError(f"{name} holds more than {MAX_VALUES:,} values, with aliases expanded. Split it.")
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep(name)


def _too_long(name: str) -> FleetError:
    return FleetError(f"{name} holds a number too long to read. Put it in quotes.")


def _too_deep(name: str) -> FleetError:
    return FleetError(f"{name} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
