"""A base for objects that cannot change once built."""

from typing import Any, NoReturn


class Immutable:
    """Attributes are set once, through `_set`. Cached properties still work."""

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable: {name!r} cannot be changed.")

    __delattr__ = __setattr__
