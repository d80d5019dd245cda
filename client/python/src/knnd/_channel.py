"""A socket, perhaps with TLS, on which every wait can be interrupted."""

import os
import selectors
import socket
import ssl
import threading
import time
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any

from ._access import Access
from ._errors import ConnectionFailedError, DeniedError, Error, ProtocolError, UntrustedError
from ._patience import Patience

# A host that vanishes is noticed after two minutes.
TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
WHY_TLS = "a token goes beyond loopback only by TLS, unless tls=False allows it in the clear"
WAY_IN = (
    "ask the socket's owner for write access to it, which neither a token nor the group "
    "knnd-users gives"
)

# Not epoll, whose state a forked child would share.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def _explain(failure: OSError, doing: str) -> Error:
    if isinstance(failure, ssl.SSLCertVerificationError):
        why = failure.verify_message
        if "mismatch" in why:
            why += " Connect by a name that it lists in subjectAltName, or give that as tls_name"
        return UntrustedError(f"the server's certificate fails verification: {why}")
    reason = (getattr(failure, "reason", None) or "").lower().replace("_", " ")
    if "alert" in reason and any(word in reason for word in ("certificate", " ca", "denied")):
        return DeniedError(f"the server wants a client certificate that it trusts: {reason}")
    if reason == "wrong version number":
        return ProtocolError("the server does not speak TLS; connect without, or set it up")
    return ConnectionFailedError(f"{doing}: {reason or failure.strerror or failure}", retry=True)


def _look_up(host: str, port: int, patience: Patience) -> list[Any]:
    """On a thread, because nothing interrupts the resolver."""
    outcome: list[Any] = []

    def ask() -> None:
        try:
            outcome.append(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as failure:
            outcome.append(OSError(getattr(failure, "strerror", "that is no host name")))

    with suppress(OSError, UnicodeError):
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    thread = threading.Thread(target=ask, name="knnd-lookup", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # from 3.12 on, a call in an atexit handler can start no thread
        ask()
    while not outcome:
        thread.join(patience.check())
    if isinstance(outcome[0], OSError):
        raise outcome[0]
    return list(outcome[0])


class Channel:
    def __init__(self, family: int) -> None:
        self._socket = socket.socket(family)
        self._socket.setblocking(False)
        self._selector = _Selector()
        self._selector.register(self._socket.fileno(), EVENT_READ)
        self._process = os.getpid()

    @classmethod
    def dial(cls, access: Access, patience: Patience, give_up: float) -> "Channel":
        try:
            channel = cls._reach(access, patience, give_up)
        except OSError as failure:
            error = _explain(failure, f"cannot connect to {access.address}")
            if access.port is None and isinstance(failure, PermissionError):
                error.args = (f"{error}: {WAY_IN}",)
            raise error from None
        try:
            if access.port is not None:
                channel._tune()
                channel._secure(access, patience, give_up)
        except BaseException:
            channel.close()
            raise
        return channel

    @classmethod
    def _reach(cls, access: Access, patience: Patience, give_up: float) -> "Channel":
        """Tries each of the host's addresses, for its share of the time."""
        if access.port is not None:
            found = _look_up(access.host, access.port, patience)
            *first, last = [(family, target) for family, *_, target in found]
        elif hasattr(socket, "AF_UNIX"):
            first, last = [], (socket.AF_UNIX, access.host)
        else:
            raise OSError("this system has no Unix sockets")
        for nth, route in enumerate(first):
            now = time.monotonic()
            share = (give_up - now) / (len(first) + 1 - nth)
            with suppress(OSError):
                return cls._open(route, patience, now + share)
        return cls._open(last, patience, give_up)

    @classmethod
    def _open(cls, route: tuple[int, Any], patience: Patience, give_up: float) -> "Channel":
        family, target = route
        channel = cls(family)
        try:
            channel._connect(target, patience, give_up)
        except BaseException as failure:
            # Unlike a refusal, these come after.
            patience.has_been_accepted |= isinstance(
                failure, ConnectionResetError | BrokenPipeError
            )
            channel.close()
            raise
        patience.has_been_accepted = True
        return channel

    def _await(self, events: int, patience: Patience, give_up: float) -> None:
        while not self.wait(events, patience.check()):
            if time.monotonic() > give_up:
                raise OSError("it does not answer")

    def _connect(self, target: Any, patience: Patience, give_up: float) -> None:
        with suppress(BlockingIOError):
            self._socket.connect(target)
        self._await(EVENT_WRITE, patience, give_up)
        if number := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))

    def _tune(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in TCP_OPTIONS.items():
            with suppress(AttributeError, OSError):  # not every system has them all
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def _secure(self, access: Access, patience: Patience, give_up: float) -> None:
        """Starts TLS if it was asked for, or if the token needs it at the address reached."""
        tls = None
        try:
            if tls := access.trust_for(self._socket.getpeername()[0]):
                self._shake_hands(tls, access.name_to_verify, patience, give_up)
        except Error:  # some of which are OSErrors too
            raise
        except OSError as failure:
            error = _explain(failure, f"cannot connect to {access.address}")
            if tls and not access.tls and not isinstance(error, UntrustedError):
                error.args = (f"{error} ({WHY_TLS})",)
            raise error from None

    def _shake_hands(
        self, tls: ssl.SSLContext, name: str, patience: Patience, give_up: float
    ) -> None:
        self._socket = secured = tls.wrap_socket(
            self._socket, server_hostname=name, do_handshake_on_connect=False
        )
        while True:
            try:
                return secured.do_handshake()
            except ssl.SSLWantReadError:
                self._await(EVENT_READ, patience, give_up)
            except ssl.SSLWantWriteError:
                self._await(EVENT_WRITE, patience, give_up)

    def wait(self, events: int, seconds: float) -> bool:
        self._selector.modify(self._socket.fileno(), events)
        return bool(self._selector.select(seconds))

    def read(self, into: memoryview) -> int:
        """Returns how many bytes there were, which is 0 if they are yet to come."""
        try:
            size = self._socket.recv_into(into)
        except _NOT_NOW:
            return 0
        except OSError as failure:
            raise _explain(failure, "lost the connection") from None
        if size == 0:
            raise ConnectionFailedError("the server closed the connection", retry=True)
        return size

    def write(self, data: memoryview) -> int:
        """Returns how many bytes are dealt with."""
        try:
            return self._socket.send(data)
        except _NOT_NOW:
            return 0
        except OSError:
            # Nothing may follow the gap. Reading then fails too, after the server's last words.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_WR)  # an SSLSocket's ends TLS
            return len(data)

    @property
    def is_ours(self) -> bool:
        """False in a forked child."""
        return self._process == os.getpid()

    def close(self) -> None:
        if self.is_ours:  # a child's copy of the socket would keep the server at work
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
