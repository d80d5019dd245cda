"""What the tests of installing need from the host. They skip, by its name, whatever it lacks."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from programs import SOURCE, run


def skip_without(missing):
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")


def require(*programs):
    skip_without([name for name in programs if not shutil.which(name)])


def require_file(path):
    skip_without([] if os.path.exists(path) else [path])


def require_packages(*lists):
    """Those in these lists of deploy/prepare.sh, which a script would install on the host."""
    require("dpkg-query")
    words = " ".join(f'"${{{name}[@]}}"' for name in lists)
    script = f'. "$1"; missing {words}'
    skip_without(run("bash", "-c", script, "bash", SOURCE / "deploy/prepare.sh").stdout.split())


def packages(tmp_path_factory):
    """The path of each .deb by its name. They are built once, in a copy that is then gone."""
    require_packages("build_packages", "debian_packages")
    scratch = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        scratch = scratch.parent  # which all the workers share
    with open(scratch / "packages.txt", "a+") as listing:
        fcntl.flock(listing, fcntl.LOCK_EX)
        listing.seek(0)
        if not (built := listing.read()):
            stage = tempfile.mkdtemp(dir=scratch)
            command = SOURCE / "deploy/package", scratch / "the packages"
            built = run(*command, env={"TMPDIR": stage}).stdout
            assert not os.listdir(stage)
            listing.write(built)
    paths = built.splitlines()
    return {Path(path).name.split("_")[0]: Path(path) for path in paths if "-dbgsym_" not in path}
