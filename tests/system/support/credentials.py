"""Certificates, made by the openssl command, and tokens, for daemons and their clients."""

import ipaddress
import itertools
import ssl
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

CURVE = "ec -pkeyopt ec_paramgen_curve:P-256"
# Only `openssl ca` takes a certificate's dates in every release, and it needs these settings.
SIGNER = """
[ca]
default_ca = ours
[ours]
database = {stem}.index
new_certs_dir = {stem.parent}
rand_serial = yes
unique_subject = no
copy_extensions = copy
policy = any
[any]
commonName = supplied
"""


def openssl(*words, stdin=None):
    done = subprocess.run(["openssl", *map(str, words)], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def new_key(name, path, extensions, kind=CURVE):
    """The options of `openssl req` for that common name."""
    words = ["-config", "/dev/null", "-newkey", *kind.split(), "-noenc", "-keyout", path]
    return [*words, "-subj", f"/CN={name}", *(w for each in extensions for w in ("-addext", each))]


def alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


def date_in(days):
    return f"{datetime.now(UTC) + timedelta(days):%y%m%d%H%M%SZ}"


@dataclass
class Identity:
    """Two PEM files."""

    certificate: Path
    key: Path


class Authority:
    """Keeps its files in the folder. `certificate` is the one for its peers to trust.

    By default it passes OpenSSL's strict checks too, which Python's default context asks for.
    """

    ROLE = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")

    def __init__(self, folder, name="authority", parent=None, role=ROLE):
        self._stem, self._numbers = Path(folder).absolute() / name, itertools.count(1)
        self.certificate, self.key = Path(f"{self._stem}.pem"), Path(f"{self._stem}.key")
        signer = ["-CA", parent.certificate, "-CAkey", parent.key] if parent else []
        subject = new_key(name, self.key, role)
        openssl("req", "-x509", *subject, *signer, "-days", 2, "-out", self.certificate)
        Path(f"{self._stem}.cnf").write_text(SIGNER.format(stem=self._stem))
        Path(f"{self._stem}.index").write_text("")

    def server(self, *names, **terms):
        """For these host names and IP addresses; by default, localhost and 127.0.0.1."""
        listed = ",".join(map(alternative_name, names or ("localhost", "127.0.0.1")))
        extensions = "extendedKeyUsage=serverAuth", f"subjectAltName={listed}"
        return self.issue("server", *extensions, **terms)

    def client(self, name="client", **terms):
        return self.issue(name, "extendedKeyUsage=clientAuth", **terms)

    def issue(self, name, *extensions, expired=False, early=False, key=CURVE, digest="sha256"):
        number = next(self._numbers)
        made = Identity(Path(f"{self._stem}-{number}.pem"), Path(f"{self._stem}-{number}.key"))
        request = Path(f"{self._stem}-{number}.csr")
        openssl("req", "-new", *new_key(name, made.key, extensions, key), "-out", request)
        signer = ["-config", f"{self._stem}.cnf", "-cert", self.certificate, "-keyfile", self.key]
        start, end = date_in(1 if early else -2), date_in(-1 if expired else 2)
        terms = ["-startdate", start, "-enddate", end, "-md", digest]
        openssl(
            "ca", "-batch", "-notext", *signer, *terms, "-in", request, "-out", made.certificate
        )
        return made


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
