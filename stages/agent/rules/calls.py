"""F01: tool calls that violate the schemas of the tools."""

import json
from collections.abc import Iterator

import msgspec

from ledger.stages.agent.findings import Finding, Hit
from ledger.stages.agent.rules.parsed_run import ParsedRun, quote
from ledger.stages.agent.trajectory import Step
from ledger.stages.models.structured import JSON_TYPES, TYPE_NAMES
from ledger.strictjson import Json

_MAX_DEPTH = 20


def schema_violation(run: ParsedRun) -> Finding:
    hits = []
    for number, step in run.steps.items():
        if error := step.malformed or _call_error(step, run.trajectory.tools):
            hits.append(Hit([number], f"{quote(f'{step.tool} {step.arguments}')}\n{quote(error)}"))
    for rejection in run.trajectory.rejections:
        after = min(rejection.after, len(run.steps))
        location = f"after call {after}" if after else "before the first call"
        evidence = f"A reply {location} was rejected and left no call: {quote(rejection.reason)}"
        hits.append(Hit([max(after, 1)] if run.steps else [], evidence))
    return Finding.of(sorted(hits, key=lambda hit: hit.steps))


def _call_error(step: Step, tools: dict[str, Json] | None) -> str | None:
    if tools and step.tool not in tools:
        return f"no such tool; there are {', '.join(tools)}"
    schema = tools[step.tool] if tools else None
    takes_json = isinstance(schema, dict) and ("properties" in schema or "required" in schema)
    # Without a schema, a tool may take plain text.
    if not takes_json and not step.arguments.startswith('{"'):
        return None
    try:
        arguments = _decode(step.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return "the arguments are not JSON"
    if not takes_json:
        return None
    if not isinstance(arguments, dict):
        return "the arguments are not a JSON object"
    return "; ".join(_schema_errors(arguments, schema, "", 0))


def _decode(text: str) -> Json:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError):
        # Slower, but it takes what most harnesses take, such as half a surrogate pair.
        return json.loads(text)


def _schema_errors(value: Json, schema: Json, location: str, depth: int) -> Iterator[str]:
    """Yield violations of the schema keywords that tools use. Other or malformed ones pass."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return
    if choices := _keyword(schema, "anyOf", list) or _keyword(schema, "oneOf", list):
        errors = [list(_schema_errors(value, choice, location, depth + 1)) for choice in choices]
        if all(errors):
            yield from errors[0]
    wanted = _keyword(schema, "type", list) or [schema.get("type")]
    found = JSON_TYPES[int if isinstance(value, float) and value.is_integer() else type(value)]
    if not any(name in found or name not in TYPE_NAMES for name in wanted):
        yield f"{location!r} should be {' or '.join(wanted)}, not {found[0]}"
    elif (allowed := _keyword(schema, "enum", list)) and value not in allowed:
        yield f"{location!r} should be one of {', '.join(map(str, allowed))}"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _schema_errors(item, schema.get("items"), f"{location}[{index}]", depth + 1)
    elif isinstance(value, dict):
        yield from _property_errors(value, schema, f"{location}." if location else "", depth)


def _property_errors(value: Json, schema: Json, prefix: str, depth: int) -> Iterator[str]:
    known, required = _keyword(schema, "properties", dict), _keyword(schema, "required", list)
    lacking = [name for name in required if isinstance(name, str) and name not in value]
    yield from (f"the required argument {prefix + name!r} is missing" for name in lacking)
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    for name, member in value.items():
        if name not in known:
            if closed or lacking:
                yield f"unknown argument {prefix + name!r}"
        # Models send null for an optional argument, and harnesses take it as absent.
        elif member is not None or name in required:
            yield from _schema_errors(member, known[name], prefix + name, depth + 1)


def _keyword(schema: Json, name: str, kind: type) -> Json:
    value = schema.get(name)
    return value if isinstance(value, kind) else ()
