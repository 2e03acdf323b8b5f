"""Validates a JSON answer against a JSON Schema or a pydantic model."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from hive.core.errors import TaskError, brief
from hive.core.records import Finding

MOST_FINDINGS = 10


def as_json_schema(schema: Any) -> dict[str, Any]:
    return dict(schema if isinstance(schema, Mapping) else schema.model_json_schema())


def check_schema(schema: Any, text: str, value: Any) -> tuple[Any, list[Finding]]:
    """The value (an instance, for a pydantic model) and what is wrong with it."""
    if isinstance(schema, Mapping):
        return value, _findings(_schema_faults(dict(schema), value))
    from pydantic import ValidationError  # whoever passed a model has pydantic

    try:
        return schema.model_validate_json(text), []
    except ValidationError as invalid:
        return value, _findings([(fault["loc"], fault["msg"]) for fault in invalid.errors()])


def _schema_faults(schema: dict[str, Any], value: Any) -> list[tuple[Iterable[int | str], str]]:
    import jsonschema  # slow to import
    from referencing import Registry

    validator = jsonschema.validators.validator_for(schema)
    try:
        validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise TaskError(f"the schema is not valid JSON Schema: {brief(error.message)}") from error
    # An empty registry, or jsonschema would fetch a `$ref` from the network.
    faults = validator(schema, registry=Registry()).iter_errors(value)
    return [(fault.absolute_path, fault.message) for fault in faults if not _is_float_noise(fault)]


def _is_float_noise(fault: Any) -> bool:
    """jsonschema divides floats, and so denies that 19.99 is a multiple of 0.01."""
    return fault.validator == "multipleOf" and not Fraction(str(fault.instance)) % Fraction(
        str(fault.validator_value)
    )


def _findings(faults: list[tuple[Iterable[int | str], str]]) -> list[Finding]:
    findings = []
    for steps, message in faults[:MOST_FINDINGS]:
        path = "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
        findings.append(Finding("json", brief(f"{path}: {message}"), path=path))
    return findings
