"""Which certificates a client trusts: one table, for libknnd through knn, and for Python."""

import ssl
import sys
from dataclasses import dataclass

import pytest

from credentials import Authority, Identity
from mock_server import Mock
from programs import SOURCE

sys.path.append(str(SOURCE / "client/python/src"))
import knnd

NAME = "gpu.knnd.test"


@dataclass
class Case:
    shown: Identity
    name: str = NAME  # that the client expects
    anchor: Authority | Identity | None = None  # its CA file, if that is not the root's
    chain: tuple = ()  # what the server sends after its own


def branch(root, **role):
    return Authority(root.certificate.parent, "branch", parent=root, **role)


def by_branch(root, sends=False, trusts=False, **role):
    signer = branch(root, **role)
    return Case(signer.server(NAME), anchor=signer if trusts else None, chain=(signer,) * sends)


def by_sibling(root):
    trusted = Authority(root.certificate.parent, "sibling", parent=root)
    signer = branch(root)
    return Case(signer.server(NAME), anchor=trusted, chain=(signer,))


def pinned(identity):
    return Case(identity, anchor=identity)


def self_signed(root, *extensions):
    return Authority(root.certificate.parent, NAME, role=extensions)


def confined_to(domain):
    return [*Authority.ROLE, f"nameConstraints=critical,permitted;DNS:{domain}"]


TRUSTED = {
    "a name": lambda ca: Case(ca.server("other.test", NAME)),
    "a name in capitals": lambda ca: Case(ca.server(NAME), NAME.upper()),
    "a name with its last dot": lambda ca: Case(ca.server(NAME), f"{NAME}."),
    "a wildcard": lambda ca: Case(ca.server("*.knnd.test")),
    "an IPv4 address": lambda ca: Case(ca.server("192.0.2.1"), "192.0.2.1"),
    "an IPv6 address": lambda ca: Case(ca.server("2001:db8::1"), "2001:DB8:0::1"),
    "an IPv6 address with a zone": lambda ca: Case(ca.server("fe80::1"), "fe80::1%lo"),
    "no stated purpose": lambda ca: Case(ca.issue("server", f"subjectAltName=DNS:{NAME}")),
    "a whole chain": lambda ca: by_branch(ca, sends=True),
    "an intermediate as the anchor": lambda ca: by_branch(ca, trusts=True),
    "itself as the anchor": lambda ca: pinned(ca.server(NAME)),
    "self-signed, as the anchor": lambda ca: pinned(self_signed(ca, f"subjectAltName=DNS:{NAME}")),
    "an authority that fails only strict checks": lambda ca: by_branch(
        ca, sends=True, role=["basicConstraints=CA:TRUE"]
    ),
    "within its authority's names": lambda ca: by_branch(ca, True, role=confined_to("knnd.test")),
}
UNTRUSTED = {
    "another name": lambda ca: Case(ca.server("other.test")),
    "only a common name": lambda ca: Case(ca.issue(NAME, "extendedKeyUsage=serverAuth")),
    "only a common name, as the anchor": lambda ca: pinned(self_signed(ca, *Authority.ROLE)),
    "a common name beside an address": lambda ca: Case(ca.issue(NAME, "subjectAltName=IP:::1")),
    "an address as the common name": lambda ca: Case(ca.issue("192.0.2.1"), "192.0.2.1"),
    "an address as a host name": lambda ca: Case(
        ca.issue("server", "subjectAltName=DNS:192.0.2.1"), "192.0.2.1"
    ),
    "another address": lambda ca: Case(ca.server("192.0.2.2"), "192.0.2.1"),
    "a wildcard for two labels": lambda ca: Case(ca.server("*.knnd.test"), f"a.{NAME}"),
    "a wildcard for no label": lambda ca: Case(ca.server(f"*.{NAME}")),
    "a wildcard for part of a label": lambda ca: Case(ca.server("g*.knnd.test")),
    "a wildcard for a top domain": lambda ca: Case(ca.server("*.test"), "knnd.test"),
    "expired": lambda ca: Case(ca.server(NAME, expired=True)),
    "not valid yet": lambda ca: Case(ca.server(NAME, early=True)),
    "for clients": lambda ca: Case(
        ca.issue("server", "extendedKeyUsage=clientAuth", f"subjectAltName=DNS:{NAME}")
    ),
    "a short key": lambda ca: Case(ca.server(NAME, key="rsa:1024")),
    "a signature by SHA-1": lambda ca: Case(ca.server(NAME, digest="sha1")),
    "self-signed": lambda ca: Case(self_signed(ca, f"subjectAltName=DNS:{NAME}")),
    "a chain with a gap": by_branch,
    "a sibling of the anchor": by_sibling,
    "a signer that is no authority": lambda ca: by_branch(
        ca, sends=True, role=["basicConstraints=CA:FALSE"]
    ),
    "beyond its authority's names": lambda ca: by_branch(ca, True, role=confined_to("other.test")),
}


def serving(case, folder):
    chain = folder / "chain.pem"
    chain.write_text("".join(each.certificate.read_text() for each in (case.shown, *case.chain)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")  # so that it is for the client to refuse
    context.load_cert_chain(chain, case.shown.key)
    return Mock({}, tls=context)


@pytest.mark.parametrize("title", TRUSTED | UNTRUSTED)
def test_both_clients_judge_alike(authority, tmp_path, title):
    case = (TRUSTED | UNTRUSTED)[title](authority)
    anchor = (case.anchor or authority).certificate
    line = f"list --tls-ca {anchor} --tls-name {case.name}"
    with serving(case, tmp_path) as mock:
        if title in TRUSTED:
            mock.knn(line)
            knnd.connect(mock.address, tls_ca=anchor, tls_name=case.name).close()
        else:
            assert "the server's certificate" in mock.knn(line, status=1).stderr
            with pytest.raises(knnd.UntrustedError):
                knnd.connect(mock.address, tls_ca=anchor, tls_name=case.name)
    assert len(mock.got("hello")) == (2 if title in TRUSTED else 0)


def test_both_say_where_a_name_belongs(authority, tmp_path):
    anchor = authority.certificate
    with serving(Case(authority.issue(NAME)), tmp_path) as mock:
        line = f"list --tls-ca {anchor} --tls-name {NAME}"
        assert "subjectAltName" in mock.knn(line, status=1).stderr
        with pytest.raises(knnd.UntrustedError, match="subjectAltName"):
            knnd.connect(mock.address, tls_ca=anchor, tls_name=NAME)


@pytest.mark.parametrize("name", [".", ".knnd.test", "%lo"])
def test_neither_takes_a_name_that_would_match_many(authority, tmp_path, name):
    anchor = authority.certificate
    with serving(Case(authority.server(NAME)), tmp_path) as mock:
        line = f"list --tls-ca {anchor} --tls-name {name}"
        assert "not a name that TLS can verify" in mock.knn(line, status=1).stderr
        with pytest.raises(knnd.InvalidError, match="not a name that TLS can verify"):
            knnd.connect(mock.address, tls_ca=anchor, tls_name=name)
    assert mock.requests == []
