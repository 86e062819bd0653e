"""A base for objects that cannot change once built."""

import copy
from functools import cached_property
from typing import Any, NoReturn

from botorch_feasible.numerics.tensors import no_autograd


class Immutable:
    """Attributes are set once, through `_set`. Cached properties still work."""

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            cls.__init__ = no_autograd(cls.__init__)  # type: ignore[method-assign]

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable: {name!r} cannot be changed.")

    __delattr__ = __setattr__


def bare_copy[T](thing: T) -> T:
    """A shallow copy, without the values of its cached properties."""
    other = copy.copy(thing)
    for name in vars(thing):
        if isinstance(getattr(type(thing), name, None), cached_property):
            del vars(other)[name]
    return other
