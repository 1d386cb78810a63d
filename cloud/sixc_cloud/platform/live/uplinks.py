"""The gateways' links that are open in this process."""

from collections import defaultdict
from collections.abc import Callable

from sixc_cloud.platform.live.peers import Peers, Refresh
from sixc_core.trust.clash import ClashWatch


class Uplinks:
    def __init__(self, peers: Peers) -> None:
        self.wakers: dict[int, Callable[[], object]] = {}
        """By gateway id: what makes its link load its orders again."""
        self.clashes: dict[int, ClashWatch] = defaultdict(ClashWatch)
        self._peers = peers

    def refresh(self, gateway_id: int | None = None) -> None:
        """Call after committing a change to a site's orders or its gateway's identity; None means any site.

        Any thread may call it.
        """
        self.refresh_here(gateway_id)
        self._peers.tell(Refresh(gateway_id))

    def refresh_here(self, gateway_id: int | None) -> None:
        for each, wake in list(self.wakers.items()):
            if gateway_id in (None, each):
                wake()
