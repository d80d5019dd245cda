"""A server's address, token and TLS settings, from arguments or else from knn's variables."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from typing import NoReturn

from ._errors import InvalidError

Path = str | os.PathLike[str]

DEFAULT_ADDRESS = "127.0.0.1:7411"
MAX_TOKEN_LENGTH = 1024
# Bounds the search for a token, in case the file is something like /dev/zero.
MAX_TOKEN_FILE = 1 << 20
YES, NO = ("1", "yes", "true", "on"), ("0", "no", "false", "off")


@dataclass(frozen=True)
class Access:
    address: str
    host: str  # or the path of a Unix socket
    port: int | None = None  # None for a Unix socket
    token: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None
    tls_name: str | None = None  # None for the host
    no_tls: bool = False
    shared_memory: bool = True

    def tls_context_for(self, peer: str) -> ssl.SSLContext | None:
        """The context for a connection to that IP address, or None for plain TCP."""
        if self.tls is None and self.token and not self.no_tls and not is_loopback(peer):
            return _tls_context(None, None, None)
        return self.tls

    @property
    def name_to_verify(self) -> str:
        """The name without an IPv6 zone or a final dot, which no certificate lists."""
        given = self.tls_name or self.host
        name = given.partition("%")[0].removesuffix(".")
        if not re.fullmatch(r"[^.]{1,63}(\.[^.]{1,63})*", name):
            raise InvalidError(f"{given!r} is not a name that TLS can verify")
        return name


def is_loopback(peer: str) -> bool:
    address = ipaddress.ip_address(peer)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _env(name: str) -> str | None:
    return os.environ.get(name) or None


def _env_flag(name: str) -> bool | None:
    if (value := _env(name)) is None:
        return None
    if value.lower() not in YES + NO:
        raise InvalidError(f"${name} must be {'/'.join(YES)} or {'/'.join(NO)}, not {value!r}")
    return value.lower() in YES


def allows_shared_memory(given: bool | None = None) -> bool:
    return _env_flag("KNND_SHARED_MEMORY") is not False if given is None else bool(given)


def _split_address(address: str) -> tuple[str, int | None]:
    if found := re.fullmatch(r"unix:(.+)", address):
        return found[1], None
    found = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", address)
    if not found or int(found[3]) > 65535:
        raise InvalidError(f"the address {address!r} is not HOST:PORT, [IPV6]:PORT or unix:PATH")
    return found[1] or found[2], int(found[3])


def _checked_token(token: str, what: str) -> str:
    if not isinstance(token, str) or not re.fullmatch(f"[!-~]{{1,{MAX_TOKEN_LENGTH}}}", token):
        raise InvalidError(f"{what} must be 1 to 1,024 printable ASCII characters, without spaces")
    return token


def _read_token(path: Path) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_TOKEN_FILE)
    except OSError as failure:
        raise InvalidError(f"cannot take a token from {path}: {failure.strerror}") from None
    for line in map(str.strip, text.split("\n")):
        if line and not line.startswith("#"):
            return _checked_token(line, f"the token in {path}")
    raise InvalidError(f"{path} holds no token")


def _tls_context(ca: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    def refuse_password() -> NoReturn:  # or OpenSSL would ask for one on the terminal
        raise InvalidError("the TLS key is encrypted; `openssl pkey` makes a plain copy")

    # These settings match libknnd's. Those of create_default_context() vary with Python's version.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Any certificate that the user names is a trust anchor, even an intermediate or a leaf.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    try:
        if ca is None:
            context.load_default_certs()
        else:
            context.load_verify_locations(ca)
    except OSError as failure:
        raise InvalidError(f"cannot take authorities from {ca}: {failure.strerror}") from None
    if (chain := certificate or key) is not None:  # either file may hold both
        try:
            context.load_cert_chain(chain, key, refuse_password)
        except OSError as failure:
            raise InvalidError(
                f"cannot take a certificate from {chain} and its key from {key or chain}: "
                f"{failure.strerror}"
            ) from None
    return context


def resolve(
    address: str | None,
    token: str | None,
    token_file: Path | None,
    tls: bool | None,
    ca: Path | None,
    certificate: Path | None,
    key: Path | None,
    name: str | None,
    shared_memory: bool | None = None,
) -> Access:
    """Checks the settings and reads their files, which no later connection reads again."""
    if address is None:
        address = _env("KNND_SERVER") or DEFAULT_ADDRESS
    host, port = _split_address(str(address))
    shares = allows_shared_memory(shared_memory)

    if token is None:
        token_file = token_file or _env("KNND_TOKEN_FILE")
        token = _read_token(token_file) if token_file else ""
    elif token_file is None:
        token = _checked_token(token, "the token")
    else:
        raise InvalidError("give a token or a token_file, not both")

    if port is None or tls is False:
        if tls or ca or certificate or key or name:
            conflict = "a Unix socket" if port is None else "tls=False"
            raise InvalidError(f"the options for TLS do not go with {conflict}")
        return Access(address, host, port, token, no_tls=True, shared_memory=shares)

    ca, name = ca or _env("KNND_TLS_CA"), name or _env("KNND_TLS_NAME")
    if certificate is None:  # a given certificate never takes the key from a variable
        certificate, key = _env("KNND_TLS_CERTIFICATE"), key or _env("KNND_TLS_KEY")
    wants_tls = _env_flag("KNND_TLS")
    if wants_tls or tls or ca or certificate or key or name:
        context = _tls_context(ca, certificate, key)
        return Access(address, host, port, token, context, name, shared_memory=shares)
    return Access(address, host, port, token, no_tls=wants_tls is False, shared_memory=shares)
