"""What the tests of installing need from the host. They skip, by its name, whatever it lacks."""

import os
import shutil
from functools import cache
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


@cache
def packages(tmp_path_factory):
    """The path of each .deb by its name. They are built once, in a copy that is then gone."""
    require_packages("build_packages", "debian_packages")
    folder, stage = tmp_path_factory.mktemp("the packages"), tmp_path_factory.mktemp("stage")
    paths = run(SOURCE / "deploy/package", folder, env={"TMPDIR": stage}).stdout.splitlines()
    assert not os.listdir(stage)
    return {Path(path).name.split("_")[0]: Path(path) for path in paths if "-dbgsym_" not in path}
