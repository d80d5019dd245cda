"""This host's system, booted by its own systemd in a container that forgets every write.

It has no network but its own loopback, no GPU, and none of the host's services.
"""

import os
import re
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from programs import DEADLINE, eventually, run

NSPAWN = [
    "systemd-nspawn",
    "--directory=/run/root",
    "--machine=knnd-test",
    "--private-network",
    "--register=no",
    "--keep-unit",
    "--link-journal=no",
    "--console=read-only",
]
# The root is an overlay of the host's. It and nspawn's locks lie in a /run that nobody else sees.
MAKE_ROOT = """
mount -t tmpfs tmpfs /run
cd /run
mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
rm -rf root/etc/systemd/system root/etc/fstab root/etc/crypttab
# These would keep a package from starting its service, and make it index every man page.
rm -f root/usr/sbin/policy-rc.d root/var/lib/man-db/auto-update
mkdir root/etc/systemd/system
exec "$@"
"""
PRIVATELY = ["unshare", "--mount", "sh", "-ec", MAKE_ROOT, "sh"]


def own_cgroups():
    """This process's folder in each hierarchy that systemd uses."""
    groups = dict(re.findall(r"^\d+:(.*):/(.*)", Path("/proc/self/cgroup").read_text(), re.M))
    top = Path("/sys/fs/cgroup")
    hierarchies = [(top, ""), (top / "unified", ""), (top / "systemd", "name=systemd")]
    return [path / groups[key] for path, key in hierarchies if (path / "cgroup.procs").exists()]


def is_possible():
    """Whether this is root, and not confined to a container itself."""
    groups = own_cgroups()
    if not groups or not all(os.access(group, os.W_OK) for group in groups):
        return False
    return subprocess.run([*PRIVATELY, "true"], capture_output=True).returncode == 0


class Container:
    """`shared` is a folder of the host's, which it can read as /mnt."""

    def __init__(self, shared):
        self._command = [*PRIVATELY, *NSPAWN, f"--bind-ro={shared}:/mnt"]
        self._command += ["--boot", "--", "--unit=sysinit.target"]

    def __enter__(self):
        name = f"knnd-test-{uuid.uuid4().hex}"
        self._groups = [group / name for group in own_cgroups()]
        self._console = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=self._console,
            stderr=self._console,
            preexec_fn=self._join_groups,
        )
        try:
            self._init = eventually(self._find_init)
            self.run("systemctl start sysinit.target")
        except BaseException:
            self.__exit__()
            raise
        return self

    def _join_groups(self):
        for group in self._groups:
            group.mkdir()
            (group / "cgroup.procs").write_text("0")

    def _find_init(self):
        pid = self._process.pid
        assert self._process.poll() is None, os.pread(self._console.fileno(), 1 << 16, 0).decode()
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            # Only the first process of a namespace will do: earlier children see the host's files.
            with suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{child}/status").read_text()
                is_init = re.search(r"^NSpid:.*\t1$", status, re.M)
                if is_init and os.path.exists(f"/proc/{child}/root/run/systemd/private"):
                    return child
        return None

    def run(self, script, **options):
        """A shell script, as its root."""
        inside = ["nsenter", "--target", self._init, "--all", "--root", "--wd"]
        clean = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
        return run(*inside, *clean, "sh", "-ec", script, **options)

    def __exit__(self, *failure):
        self._process.terminate()
        self._process.wait(DEADLINE)
        self._console.close()
        for group in self._groups:
            for folder, _, _ in os.walk(group, topdown=False):
                os.rmdir(folder)
