"""A JSON Schema that a reply must fit, and the search for JSON among an agent's words.

This must agree with `schema.rs` of the Rust client, whose job it may pick up.
"""

import json
import os
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NoReturn, TypeAlias

import jsonschema
from jsonschema_specifications import REGISTRY as DRAFTS  # type: ignore[import-untyped]
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ._errors import invalid

SchemaSource: TypeAlias = Mapping[str, Any] | bool | os.PathLike[str]

_MAX_BYTES = 256 << 10
_MAX_FAULT_CHARS = 2000
_START = re.compile(r'\{\s*["}]|\[\s*[-0-9"\[\]{tfn]')
_CHECKS_FORMATS = (jsonschema.Draft4Validator, jsonschema.Draft6Validator, jsonschema.Draft7Validator)


class Mismatch(Exception):
    """Why a reply does not fit."""


class Schema:
    """Drafts 4 to 2020-12. It may refer to nothing outside itself, since the agent is shown only this."""

    def __init__(self, given: SchemaSource) -> None:
        self._source = source = _load(given)
        try:
            if not isinstance(source, dict | bool):
                raise jsonschema.SchemaError("it is no JSON object. For a file, pass a pathlib.Path")
            draft: Any = jsonschema.validators.validator_for(source, jsonschema.Draft202012Validator)
            draft.check_schema(source)
            resource = Resource.from_contents(source, DRAFT202012)
            _check_references(DRAFTS.resolver_with_root(resource), resource)
        except (jsonschema.SchemaError, Unresolvable, TypeError, AttributeError, RecursionError) as error:
            raise invalid(f"The schema is broken. Mend it: {getattr(error, 'message', repr(error))}") from None
        formats = draft.FORMAT_CHECKER if draft in _CHECKS_FORMATS else None
        # The default registry would fetch what a schema refers to.
        self._validator = draft(source, registry=Registry(), format_checker=formats)

    def instruction(self) -> str:
        """What a prompt ends with."""
        return f"End your final reply with one JSON value that fits this JSON Schema:\n{_canonical(self._source)}"

    def check(self, reply: str) -> Any:
        """The JSON that the reply ends with. An earlier value may be a draft, so it never counts."""
        members = self._source if isinstance(self._source, dict) else {}
        # An agent may quote the schema, which is then no answer.
        found = [value for value in _values_in(reply) if not members or value != members]
        if not found:
            raise Mismatch("it holds no JSON")
        # Prose after the answer can hold "[1]" or "[]", which is no answer where an object is wanted.
        kind = {"object": dict, "array": list}.get(str(members.get("type")), object)
        value = ([it for it in found if isinstance(it, kind)] or found)[-1]
        try:
            faults = [
                f"at '{''.join(f'/{step}' for step in fault.absolute_path)}': {fault.message}"
                for fault in self._validator.iter_errors(value)
            ]
        except RecursionError:
            faults = ["it is nested too deeply"]
        if faults:
            raise Mismatch("; ".join(faults)[:_MAX_FAULT_CHARS].encode(errors="replace").decode())
        return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def _load(given: SchemaSource) -> Any:
    try:
        if isinstance(given, os.PathLike):
            with open(given, "rb") as file:
                data = file.read(_MAX_BYTES + 1)
        else:
            plain = dict(given) if isinstance(given, Mapping) else given
            data = json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode()
        if len(data) > _MAX_BYTES:
            raise invalid("The schema is over 256 KiB. It goes into the prompt, so shorten it.")
        return _DECODER.decode(data.decode("utf-8-sig"))
    except OSError as error:
        raise invalid(f"Cannot read the schema: {error}. Name a UTF-8 file.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise invalid(f"The schema is not JSON: {error}. Mend it.") from None


def _check_references(resolver: Any, resource: Resource[Any]) -> None:
    """jsonschema follows a reference only when a value leads there, which is after the agent has done its work."""
    if isinstance(resource.contents, dict):
        for keyword in resource.contents.keys() & {"$ref", "$dynamicRef", "$schema"}:
            resolver.lookup(resource.contents[keyword])
    for part in resource.subresources():
        _check_references(resolver.in_subresource(part), part)


def _canonical(value: Any) -> str:
    """Sorted and spelled as by serde_json, since the host knows a job by the exact text of its prompt."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_canonical(key)}:{_canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if isinstance(value, float) or (isinstance(value, int) and not -(2**63) <= value < 2**64):
        text = repr(float(value))
        return format(Decimal(text), "f") if text.endswith("e-05") else text.replace("e-0", "e-")
    return json.dumps(value, ensure_ascii=False)


def _values_in(text: str) -> list[Any]:
    """The outermost objects and arrays, in order. With none, the whole text or its last line may be a plain value."""
    if whole := _parse(text):
        return whole
    found, at = [], 0
    while start := _START.search(text, at):
        try:
            value, at = _DECODER.raw_decode(text, start.start())
            found.append(value)
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated"):
                break
            # A part of a broken value is no answer, so the search goes on from the fault.
            at = max(error.pos, start.start() + 1)
        except (ValueError, RecursionError):
            # These tell no position.
            break
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("```")]
    return found or _parse(lines[-1] if lines else "")


def _parse(text: str) -> list[Any]:
    try:
        return [_DECODER.decode(text)]
    except (ValueError, RecursionError):
        return []
