"""A Modbus TCP relay module. Unlike a simulated pin, its coil keeps its level when the agent dies."""

import socketserver
import threading

from support.ports import free_port

_WRITE_COIL = 5


class RelayModule(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Requests)
        self.writes = [False]
        self.output = f'{{ coil = 0, link = {{ host = "127.0.0.1", tcp_port = {self.server_address[1]} }} }}'
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed agent resets its connection."""

    @property
    def on(self):
        return self.writes[-1]


class _Requests(socketserver.StreamRequestHandler):
    def handle(self):
        while len(request := self.rfile.read(12)) == 12:
            if request[7] == _WRITE_COIL:
                self.server.writes.append(bool(request[10]))
                self.wfile.write(request)
            else:
                self.wfile.write(request[:4] + bytes([0, 4, request[6], request[7], 1, self.server.on]))
