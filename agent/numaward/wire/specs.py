"""A pod's spec, to a protobuf Struct and back. Secrets stay behind, and quantities stay exact."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.struct_pb2 import Struct, Value

MAX_DEPTH = 24  # a level is three nested messages, and protobuf reads no more than 100

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_PRIVATE = ("env", "envFrom", "command", "args", "httpHeaders")
_EXACT = 2**53  # past this, a double skips integers


def encode_spec(spec: Mapping[str, Any]) -> Struct:
    """Raises ValueError."""
    struct = Struct()
    struct.update({str(key): _sendable(value, key in _CONTAINER_LISTS, 1) for key, value in spec.items()})
    return struct


def decode_spec(struct: Struct) -> dict[str, Any]:
    return {key: _decode(value) for key, value in struct.fields.items()}


def _sendable(value: object, in_container: bool, depth: int) -> Any:
    """The private keys go at any depth of a container, since its probes and hooks have commands too."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the pod's spec is nested more than {MAX_DEPTH} deep; no field of a pod is")
    if isinstance(value, Mapping):
        kept = (key for key in value if not (in_container and key in _PRIVATE))
        return {str(key): _sendable(value[key], in_container, depth + 1) for key in kept}
    if isinstance(value, list | tuple):
        return [_sendable(each, in_container, depth + 1) for each in value]
    if value is None or (isinstance(value, int | float) and abs(value) <= _EXACT):
        return value
    return str(value)  # text, and what a double would spoil: huge integers, decimals, YAML's dates


def _decode(value: Value) -> Any:
    """Unlike protobuf's own JSON, it lets NaN and infinity through, for the manifest parser to name their place."""
    match value.WhichOneof("kind"):
        case "struct_value":
            return decode_spec(value.struct_value)
        case "list_value":
            return [_decode(each) for each in value.list_value.values]
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= _EXACT else number
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
    return None
