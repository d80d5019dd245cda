"""The tokens and certificates of a guarded daemon, and its clients' side of them."""

import ssl
from contextlib import contextmanager

import pytest

from certificates import Authority
from programs import BUILD, run
from wire import RefusedError

# Each says "s3cret", so that one search of a log finds any.
QUERY_TOKEN, ADMIN_TOKEN, WRONG_TOKEN = "s3cret-query", "s3cret#admin==", "s3cret-wrong"
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def write_secret(path, text):
    path.write_text(text)
    path.chmod(0o600)


class Secrets:
    """Fills a folder. `tokens`, `tls` and `certified` are the options of knnd that use it."""

    def __init__(self, folder):
        self.folder, self.authority = folder, Authority(folder)
        self.query_file, self.admin_file = folder / "query.token", folder / "admin.token"
        write_secret(self.query_file, f"{QUERY_TOKEN}\n")
        write_secret(self.admin_file, f"{ADMIN_TOKEN}\n")
        self.server = self.authority.server()
        self.tokens = ["--query-token-file", self.query_file, "--admin-token-file", self.admin_file]
        self.tls = ["--tls-certificate", self.server.certificate, "--tls-key", self.server.key]
        self.certified = [*self.tls, "--tls-client-ca", self.authority.certificate]

    def context(self, version=ssl.TLSVersion.TLSv1_3, identity=None):
        """For a client that trusts the authority, and shows that identity."""
        context = ssl.create_default_context(cafile=self.authority.certificate)
        context.minimum_version = context.maximum_version = version
        if identity is not None:
            context.load_cert_chain(identity.certificate, identity.key)
        return context


@contextmanager
def refused(code, words=""):
    with pytest.raises(RefusedError) as caught:
        yield
    assert caught.value.code == code and words in caught.value.message, caught.value


def last_words(client):
    """The Error with which the daemon closes a connection."""
    reply = client.next_reply()
    assert reply.id == 0 and client.next_reply() is None
    return RefusedError(reply.error)


def check_config(*options, **expected):
    """What knnd --check-config writes to its log."""
    return run(BUILD / "knnd", "--check-config", *options, **expected).stderr
