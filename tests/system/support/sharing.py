"""A wire client that shares a region with the daemon."""

import mmap
import os
import socket
from contextlib import contextmanager

import numpy as np

from programs import DEADLINE
from wire import TYPES, Client, table

ARRAYS = ("counts", "ids", "labels", "distances", "keys")


def abstract_name(name):
    return b"\0knnd-" + name.hex().encode()


@contextmanager
def mailbox():
    """Yields a name for a Share, and the socket to which its region will come."""
    name = os.urandom(16)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bound:
        bound.bind(abstract_name(name))
        bound.settimeout(DEADLINE)
        yield name, bound


def local_id(client):
    return os.getpid() if client.socket.family == socket.AF_UNIX else client.socket.getsockname()[1]


def span(offset, size):
    return {"offset": offset, "size": size}


class SharingClient(Client):
    """Its replies have their arrays copied out of `region`, and still their `shared`."""

    def __init__(self, daemon, size=1 << 20, **options):
        self.fd = None
        super().__init__(daemon, **options)
        try:
            with mailbox() as (name, bound):
                share = {"size": size, "name": name, "peer": local_id(self)}
                self.proof = self.call(share=share).region.proof
                (self.fd,) = socket.recv_fds(bound, 1, 1)[1]
            self.region = mmap.mmap(self.fd, 0)
        except BaseException:
            self.close()
            raise

    def close(self):
        super().close()
        if self.fd is not None:
            self.region.close()
            os.close(self.fd)
            self.fd = None

    def put(self, offset, array):
        self.region[offset : offset + array.nbytes] = array.tobytes()
        return span(offset, array.nbytes)

    def source(self, points, offset=0):
        """Put queries in the region, and return the fields of a Query that name them."""
        points = table(points)
        shape = {"dtype": TYPES[points.dtype], "dimensions": points.shape[1]}
        return shape | {"shared_coordinates": self.put(offset, points)}

    def next_reply(self):
        reply = super().next_reply()
        if reply is not None and reply.neighbours.shared:
            spans = np.frombuffer(reply.neighbours.shared, "u8").reshape(len(ARRAYS), 2).tolist()
            for field, (offset, size) in zip(ARRAYS, spans, strict=True):
                assert offset % 64 == 0 and not getattr(reply.neighbours, field)
                setattr(reply.neighbours, field, self.region[offset : offset + size])
        return reply
