"""Long lists, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from fastapi import Request

_Item = TypeVar("_Item")


@dataclass
class Page:
    request: Request
    offset: int
    size: int = 50
    labels: tuple[str, str] = ("Newer", "Older")
    links: dict[str, str] = field(default_factory=dict)
    """To its neighbours, by label. `cut` finds them."""

    @property
    def limit(self) -> int:
        """One more than is shown, to learn whether another page follows."""
        return self.size + 1

    def cut(self, found: Sequence[_Item]) -> Sequence[_Item]:
        """`found` begins at `offset`."""
        offsets = {self.labels[0]: max(0, self.offset - self.size)} if self.offset else {}
        offsets |= {self.labels[1]: self.offset + self.size} if len(found) > self.size else {}
        address = self.request.url
        self.links = {
            label: f"?{address.include_query_params(offset=at).query}" for label, at in offsets.items()
        }
        return found[: self.size]
