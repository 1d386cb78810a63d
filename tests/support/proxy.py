"""A TCP proxy on loopback that can be cut, frozen, delayed and throttled. Several targets take turns."""

import asyncio
import threading
from contextlib import suppress
from itertools import count

from support.ports import free_port


class Proxy:
    def __init__(self, *target_ports, host="127.0.0.1", port=None, tls=None):
        self.targets = target_ports
        self.port = port or free_port()
        self.delay_s = 0
        self.bytes_per_s = None
        self.returned_bytes = 0
        """From the targets."""
        self._refusing = self._swallowing = False
        self._links = {}
        """Both transports of each connection, and whether it has fallen silent."""
        self._turns = count()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._accept, host, self.port, ssl=tls)
        )
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def cut(self):
        """Connections are reset, and new ones too."""
        self._refusing = True
        self._loop.call_soon_threadsafe(self._reset_all)

    def go_silent(self):
        """Half-open: nothing passes and nobody is told, for good on the present connections."""
        self._swallowing = True
        self._loop.call_soon_threadsafe(lambda: self._links.update(dict.fromkeys(self._links, True)))

    def heal(self):
        self._refusing = self._swallowing = False
        self.delay_s, self.bytes_per_s = 0, None

    def close(self):
        self.cut()
        self._loop.call_soon_threadsafe(self._server.close)

    def _reset_all(self):
        for link in self._links:
            for transport in link:
                transport.abort()

    async def _accept(self, reader, writer):
        if not self._refusing and (far := await self._dial()):
            link = (writer.transport, far[1].transport)
            self._links[link] = self._swallowing
            await asyncio.gather(self._pump(reader, far[1], link), self._pump(far[0], writer, link))
            del self._links[link]
            far[1].transport.abort()
        writer.transport.abort()

    async def _dial(self):
        turn = next(self._turns)
        for offset in range(len(self.targets)):
            with suppress(OSError):
                return await asyncio.open_connection(
                    "127.0.0.1", self.targets[(turn + offset) % len(self.targets)]
                )
        return None

    async def _pump(self, reader, writer, link):
        with suppress(OSError):
            while block := await reader.read(2048 if self.bytes_per_s else 65_536):
                if self.delay_s or self.bytes_per_s:
                    await asyncio.sleep(self.delay_s + len(block) / (self.bytes_per_s or float("inf")))
                if not self._links[link]:
                    self.returned_bytes += len(block) * (writer.transport is link[0])
                    writer.write(block)
                    await writer.drain()
        if not self._links[link]:
            writer.close()
