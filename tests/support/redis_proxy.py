"""A loopback proxy in front of a group's Redis servers, which can lose or reword their replies."""

import select
import socketserver
import threading
from contextlib import suppress
from socket import create_connection


class RedisProxy:
    """Has a port for each server, and puts it wherever a Sentinel or a Cluster names the server."""

    def __init__(self, group):
        self.targets = {}
        """This maps each of the proxy's ports to the port that its next connection goes to."""
        self.reword = lambda reply: reply
        self.sent = 0
        self._command, self._close, self._listeners = None, False, []
        self.url = group.url
        for server in (*group.servers, *group.sentinels):
            listener = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
            listener.daemon_threads = True
            threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
            self._listeners.append(listener)
            port = listener.server_address[1]
            self.targets[port] = server.port
            self.url = self.url.replace(f"127.0.0.1:{server.port}", f"127.0.0.1:{port}")

    def lose_reply_to(self, command, *, close):
        """Redis gets the next such command, but the client gets silence or a closed connection.

        `sent` counts how often the command is sent from now on.
        """
        self._command, self._close = b"\r\n%s\r\n" % command, close

    def close(self):
        for listener in self._listeners:
            listener.shutdown()
            listener.server_close()

    def _serve(self, client, _address, listener):
        target = "127.0.0.1", self.targets[listener.server_address[1]]
        losing = False
        with suppress(OSError), create_connection(target) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is client:
                    if self._command and self._command in data:
                        self.sent += 1
                        losing = self.sent == 1
                    server.sendall(data)
                elif not losing:
                    client.sendall(self.reword(self._with_own_ports(data)))
                elif self._close:
                    return

    def _with_own_ports(self, reply):
        for own, real in self.targets.items():
            reply = reply.replace(b":%d\r\n" % real, b":%d\r\n" % own)
            reply = reply.replace(b"\r\n%d\r\n" % real, b"\r\n%d\r\n" % own)
        return reply
