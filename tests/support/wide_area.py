"""The way from a gateway to its cloud: TLS, a limit on the rate, a count of the bytes, an HTTP proxy."""

import ssl
from contextlib import suppress

from sixc_cloud.platform.auth.authority import Authority
from sixc_gateway.forwarding.metering import Meter

from support.proxy import Proxy

CLOUD_NAME = "cloud.sixc.invalid"


class CountingProxy(Proxy):
    """Counts on its clients' side, in both directions."""

    def __init__(self, *arguments, **options):
        self._meters = []
        super().__init__(*arguments, **options)

    def bytes_on_the_wire(self):
        return sum(sum(meter.totals()) for meter in self._meters)

    async def _accept(self, reader, writer):
        self._meters.append(meter := Meter())
        meter.attach(writer.get_extra_info("socket"))
        await super()._accept(reader, writer)
        meter.detach()


class HttpProxy(Proxy):
    """Every CONNECT leads to its one target, so only it can reach a name that does not resolve."""

    def __init__(self, *arguments):
        self.requests = []
        super().__init__(*arguments)

    async def _accept(self, reader, writer):
        with suppress(EOFError):
            self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await super()._accept(reader, writer)


def start_cloud_behind_tls(site, host="127.0.0.1"):
    """Gateways reach it through the proxy that this gives; the test goes on calling it directly."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    link = CountingProxy(site.port, tls=tls)
    site.start_cloud("--public-url", f"https://{host}:{link.port}")
    tls.load_cert_chain(*Authority(site.cloud.folder).certify_cloud([host]))
    return link
