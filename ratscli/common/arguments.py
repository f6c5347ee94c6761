"""Validate the Python API's arguments, and convert them to built-in types."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from ratscli.common.errors import InputError

_OPTION_ALIASES = {"from": "from_", "randomised": "randomized"}
# Options whose values are labels, which a caller may also pass as numbers.
_LABEL_OPTIONS = ("exclude", "missing", "control", "order")


def to_labels(values: Any) -> list[str]:
    """Return `values`, a scalar or an iterable, as a list of strings."""
    return [str(value) for value in ([values] if np.isscalar(values) else values)]


def _to_builtin(value: Any) -> Any:
    """Convert a path to a str, a tuple, range or array to a list, and a NumPy scalar to Python."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, tuple | range):
        return [_to_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _matches_type(value: Any, hint: Any) -> bool:
    """Return whether `value` has the type `hint`.

    Only a list matches a Sequence. An int matches float, and a bool matches neither int nor float.
    """
    origin, type_arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Union:
        return any(_matches_type(value, member) for member in type_arguments)
    if origin is Sequence:
        item_type = type_arguments[0]
        return isinstance(value, list) and all(_matches_type(item, item_type) for item in value)
    if origin in (int, float):
        return isinstance(value, Integral if origin is int else Real) and type(value) is not bool
    return origin is Any or isinstance(value, origin)


def require_type(name: str, value: Any, hint: Any, description: str = "") -> None:
    """Raise InputError unless `value`, the argument called `name`, has the type `hint`.

    A path counts as a str, and a tuple, range or array as a Sequence. The message names the
    expected type by `description`, or else by `hint`.
    """
    if hint is Any or _matches_type(_to_builtin(value), hint):
        return
    expected = description or (hint.__name__ if type(hint) is type else str(hint))
    expected = expected.replace("collections.abc.", "").replace("os.", "")
    raise InputError(f"{name} takes {expected}, not the {type(value).__name__} {value!r:.40}.")


def select_options[Options](options: Mapping[str, Any], schema: type[Options]) -> Options:
    """Return the items of `options` whose keys the TypedDict `schema` declares."""
    selected = {name: options[name] for name in schema.__annotations__ if name in options}
    return cast(Options, selected)


def _normalize_option_value(name: str, value: Any) -> Any:
    """Return the value of option `name` in built-in types, in the form that the CLI passes."""
    value = _to_builtin(value)
    if name in ("where", "times") and isinstance(value, Mapping):
        pairs = [f"{key}={label}" for key, labels in value.items() for label in to_labels(labels)]
        return pairs if name == "where" else ",".join(pairs)
    if name in _LABEL_OPTIONS and _matches_type(value, float | list):
        return to_labels(value)
    return value


def parse_options[Options](options: Mapping[str, Any], schema: type[Options]) -> Options:
    """Return `options` in built-in types that can be saved, without those that are None.

    An alias, such as `from`, is replaced by the option's name. Raise InputError if the TypedDict
    `schema` does not declare an option, or declares it with another type.
    """
    require_type("The options", options, Mapping, "a dict")
    hints = get_type_hints(schema)
    parsed: dict[str, Any] = {}
    for key, raw_value in options.items():
        name = _OPTION_ALIASES.get(key, key)
        if name not in hints:
            raise InputError(f"Unknown option {key!r}. The options are: {', '.join(hints)}.")
        value = _normalize_option_value(name, raw_value)
        if value is not None:
            require_type(name, value, hints[name])
            parsed[name] = value
    return cast(Options, parsed)
