"""Ways to a service that can break."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Outage(ThreadingTCPServer):
    """A way to a port of loopback. While it is `on`, whoever sends anything is cut off."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.on = ("127.0.0.1", port), False
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as service:
            other = {self.request: service, service: self.request}
            while True:
                end = select.select(other, [], [])[0][0]
                if self.server.on or not (data := end.recv(1 << 16)):
                    return
                other[end].sendall(data)


class CommitBreaker:
    """A way to PostgreSQL that can break at one chosen commit."""

    def __init__(self, postgres):
        self._target = ("127.0.0.1", postgres.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = postgres.url.replace(f":{postgres.port}/", f":{port}/")
        self._text = self._how = None
        self.broke = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def at(self, text, how):
        """Break the commit of the next transaction that writes `text`.

        "lost": it does not arrive. "unconfirmed": it arrives, and the client is cut off.
        "withheld": it does not arrive and the connection stays, as with a frozen client.
        """
        self._text, self._how = text.encode(), how
        self.broke.clear()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=[server, client], daemon=True).start()
            chosen = False
            while data := client.recv(1 << 16):
                # A request may look the text up on one pooled connection and write it on another.
                only_reads = b"SELECT" in data and b"INSERT" not in data and b"UPDATE" not in data
                if self._text and self._text in data and not only_reads:
                    chosen, self._text = True, None
                if chosen and b"COMMIT" in data:
                    self.broke.set()
                    if self._how == "withheld":
                        continue
                    client.shutdown(socket.SHUT_RDWR)
                    if self._how == "unconfirmed":
                        server.sendall(data)
                    break
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _answer(self, server, client):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
