"""What `meson install` and deploy/ give a user."""

import os
import re

import pytest

from programs import BUILD, SANITIZE, SOURCE, rows_of, run

pytestmark = pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="needs a build folder")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder)
    return folder


def installed(root, name):
    (path,) = (path for path in root.rglob(name) if not path.is_dir())
    return path


def test_the_example_compiles_against_the_installed_library(root, daemon, tmp_path):
    env = {
        "PKG_CONFIG_LIBDIR": str(installed(root, "knnd.pc").parent),
        "PKG_CONFIG_SYSROOT_DIR": str(root),
        "LD_LIBRARY_PATH": str(installed(root, "libknnd.so.0").parent),
        "KNND_SERVER": daemon.address,
    }
    flags = run("pkg-config", "--cflags", "--libs", "knnd", env=env).stdout.split()
    flags += [f"-fsanitize={SANITIZE}"] if SANITIZE != "none" else []
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, SOURCE / "client/example/nearest.c", *flags, "-o", tmp_path / "nearest")
    assert run(tmp_path / "nearest", env=env).stdout == "corner 3 at 1\ncorner 1 at 3\n"
    assert "square" in run(installed(root, "knn"), "list", env=env).stdout


def test_the_library_exports_its_header_and_nothing_else(root):
    library = installed(root, "libknnd.so.0")
    declared = re.findall(r"^KNND_API .*?(\w+)\(", installed(root, "knnd.h").read_text(), re.M)
    exported = run("nm", "-D", "--defined-only", "--just-symbols", library).stdout.split()
    assert sorted(exported) == sorted(declared)

    used = run("nm", "-D", "--undefined-only", "--just-symbols", library).stdout
    forbidden = r"^(_?exit|f?printf|__f?printf_chk|f?puts|perror|signal|sigaction|pthread_create)\b"
    assert "sendmsg" in used
    assert not re.findall(forbidden, used, re.M)


def test_systemd_accepts_the_unit(root, tmp_path):
    text = installed(root, "knnd.service").read_text()
    assert "\nType=notify\n" in text
    unit = tmp_path / "knnd.service"
    unit.write_text(text.replace("\nExecStart=", f"\nExecStart={root}"))
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit).stderr == ""


def test_quickstart(here):
    quickstart, env = SOURCE / "deploy/quickstart", {"KNND_BUILD": str(BUILD), "TMPDIR": str(here)}
    assert len(rows_of(run(quickstart, env=env).stdout)) == 15

    (here / "the points.csv").write_text("x,y\n0,0\n3,4\n")
    (here / "queries.csv").write_text("x,y\n3,0\n")
    done = run(quickstart, "the points.csv", "queries.csv", env=env)
    assert rows_of(done.stdout) == [(0, 0, 0, 3), (0, 1, 1, 4)]
    assert "missing.csv" in run(quickstart, "missing.csv", "queries.csv", env=env, status=1).stderr
    assert sorted(os.listdir()) == ["queries.csv", "the points.csv"]
