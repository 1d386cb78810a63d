"""Decoding that keeps the fields which a newer sixc has added, so that a tier can pass them on.

They become fields of a subclass that is made for them. It therefore compares, is copied by `replace` and
encodes as the newer struct would, and no other code has to know of them.
"""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# The next tier must be able to decode whatever we pass on, also when it lies deeper in a message.
_MAX_DEPTH = 16
_MAX_UNKNOWN_FIELDS = 64


class Extensible:
    """Such a struct keeps unknown fields, as do those inside it. New fields go at the end, with a default."""

    __slots__ = ()


def decode(decoder: "msgspec.msgpack.Decoder[T]", content: bytes | memoryview) -> T:
    """Raises `ValueError` or `RecursionError` for damage."""
    known = decoder.decode(content)
    if msgspec.msgpack.encode(known) == content:
        return known
    try:
        whole: T = _restore(known, msgspec.msgpack.decode(content), keep=False)
    except TypeError as error:  # such as a map for a key
        raise ValueError(str(error)) from None
    return whole


def _restore(known: Any, sent: Any, *, keep: bool) -> Any:
    if isinstance(known, list | tuple):
        return type(known)(_restore(*pair, keep=keep) for pair in zip(known, sent, strict=True))
    if isinstance(known, dict):
        return {key: _restore(each, sent[key], keep=keep) for key, each in known.items()}
    if not isinstance(known, msgspec.Struct):
        return known
    keep, names = keep or isinstance(known, Extensible), known.__struct_fields__
    if isinstance(sent, list):
        items = sent[known.__struct_config__.tag is not None :]
        sent = {names[at] if at < len(names) else str(at): each for at, each in enumerate(items)}
    fields = {name: _restore(getattr(known, name), sent[name], keep=keep) for name in names if name in sent}
    unknown = {name: each for name, each in sent.items() if keep and name not in names}
    if len(unknown) > _MAX_UNKNOWN_FIELDS or _is_too_deep(unknown):
        raise ValueError("it has too many unknown fields")
    kind = _extended(type(known), tuple(unknown)) if unknown else type(known)
    return kind(*(fields.get(name, getattr(known, name)) for name in names), *unknown.values())


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    return isinstance(parts, list | tuple) and (
        depth > _MAX_DEPTH or any(_is_too_deep(each, depth + 1) for each in parts)
    )


@lru_cache(maxsize=256)
def _extended(kind: type[msgspec.Struct], names: tuple[str, ...]) -> type[msgspec.Struct]:
    fields = [
        (f"unknown_{at}", Any, msgspec.field(default=msgspec.UNSET, name=name))
        for at, name in enumerate(names)
    ]
    # The values may be lists.
    hashable = {"__hash__": lambda self: hash(msgspec.msgpack.encode(self))}
    return msgspec.defstruct(kind.__name__, fields, bases=(kind,), namespace=hashable)
