"""Certificates for tests, made by the openssl command."""

import ipaddress
import itertools
import subprocess
from dataclasses import dataclass
from pathlib import Path

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-config", "/dev/null"]


def openssl(*words, stdin=None):
    done = subprocess.run(["openssl", *map(str, words)], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


@dataclass
class Identity:
    """Two PEM files."""

    certificate: Path
    key: Path


class Authority:
    """Keeps its files in the folder. `certificate` is the one for its peers to trust."""

    def __init__(self, folder, name="authority", parent=None):
        self._stem, self._serials = Path(folder) / name, itertools.count(1)
        self.certificate, self.key = Path(f"{self._stem}.pem"), Path(f"{self._stem}.key")
        files = ["-out", self.certificate, "-keyout", self.key]
        role = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign"]
        if parent is not None:
            files += ["-CA", parent.certificate, "-CAkey", parent.key]
        openssl("req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-days", 2, *role, *files)

    def server(self, *names, expired=False):
        """For these host names and IP addresses; by default, localhost and 127.0.0.1."""
        listed = ",".join(map(alternative_name, names or ("localhost", "127.0.0.1")))
        return self._issue(
            "server", ["extendedKeyUsage=serverAuth", f"subjectAltName={listed}"], expired
        )

    def client(self, name="client", expired=False):
        return self._issue(name, ["extendedKeyUsage=clientAuth"], expired)

    def _issue(self, name, extensions, expired):
        serial = next(self._serials)
        made = Identity(Path(f"{self._stem}-{serial}.pem"), Path(f"{self._stem}-{serial}.key"))
        options = [word for each in extensions for word in ("-addext", each)]
        request = openssl("req", *NEW_KEY, "-subj", f"/CN={name}", "-keyout", made.key, *options)
        signer = ["-CA", self.certificate, "-CAkey", self.key, "-set_serial", serial]
        terms = ["-days", -1 if expired else 2, "-copy_extensions", "copy"]
        openssl("x509", "-req", *signer, *terms, "-out", made.certificate, stdin=request)
        return made
