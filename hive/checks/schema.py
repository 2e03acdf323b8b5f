"""Validates a JSON answer against a JSON Schema or a pydantic model."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from hive.core.errors import TaskError, brief
from hive.core.records import Finding

MOST_FINDINGS = 10
PATTERN_SECONDS = 1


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


def validator_of(schema: dict[str, Any]) -> Any:
    import jsonschema  # slow to import
    import regex
    from referencing import Registry

    def pattern(_: Any, wanted: str, value: object, __: Any) -> Iterator[Exception]:
        """Python's `re` could take years over one string, and would hold up every thread meanwhile."""
        try:
            if isinstance(value, str) and not regex.search(wanted, value, timeout=PATTERN_SECONDS):
                yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")
        except TimeoutError:
            raise TaskError(f"the schema's pattern {brief(wanted)} took over {PATTERN_SECONDS} s") from None

    validator = jsonschema.validators.validator_for(schema)
    try:
        validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise TaskError(f"the schema is not valid JSON Schema: {brief(error.message)}") from error
    bounded = jsonschema.validators.extend(validator, {"pattern": pattern})  # type: ignore[no-untyped-call]
    # An empty registry, or jsonschema would fetch a `$ref` from the network.
    return bounded(schema, registry=Registry())


def _schema_faults(schema: dict[str, Any], value: Any) -> list[tuple[Iterable[int | str], str]]:
    faults = validator_of(schema).iter_errors(value)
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
