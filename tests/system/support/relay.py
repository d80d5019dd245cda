"""Stands between a client and the real daemon, as a network that fails does."""

import select
import socket
import threading
from contextlib import contextmanager, suppress


def carry(client, daemon, allowance):
    host, port = daemon.address.rsplit(":", 1)
    with client, socket.create_connection((host, int(port))) as server, suppress(ConnectionError):
        while allowance > 0:
            for source in select.select([client, server], [], [])[0]:
                data = source.recv(min(1 << 16, allowance) if source is server else 1 << 16)
                if not data:
                    return
                allowance -= len(data) if source is server else 0
                (client if source is server else server).sendall(data)
                if allowance == 0:
                    return


@contextmanager
def cutting(daemon, allowances):
    """Yields an address, and a list of the allowances used. Each connection is cut once it has had
    the next allowance of bytes from the daemon."""

    def accept():
        with suppress(OSError):
            for allowance in allowances:
                client = listener.accept()[0]
                used.append(allowance)
                threading.Thread(
                    target=carry, args=(client, daemon, allowance), daemon=True
                ).start()

    used = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", used
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
