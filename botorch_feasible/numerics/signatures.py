"""The arguments of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """Its annotations are not evaluated: they may name what only a type checker imports."""
    return inspect.signature(
        function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING
    )
