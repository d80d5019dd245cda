"""What the packages, `meson install` and deploy/quickstart give a user."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import host
import programs
from programs import BUILD, SOURCE, Daemon, rows_of, run
from shells import Shell

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="needs a build folder"),
    pytest.mark.unsanitized,
]


@dataclass
class Installation:
    folder: Path
    root: str  # goes before the paths that its files name
    env: dict

    def find(self, pattern):
        (path,) = (path for path in self.folder.rglob(pattern) if not path.is_dir())
        return path


@pytest.fixture(scope="module")
def from_packages(tmp_path_factory):
    packages, root = host.packages(tmp_path_factory), tmp_path_factory.mktemp("root")
    for package in packages.values():
        run("dpkg-deb", "--extract", package, root)
    (library,) = root.rglob("libknnd.so.1")
    env = {"LD_LIBRARY_PATH": library.parent, "PKG_CONFIG_SYSROOT_DIR": root}
    return Installation(root, str(root), env)


@pytest.fixture(scope="module")
def from_a_clone(tmp_path_factory):
    """Of the last commit, so it lacks whatever was never added to git."""
    host.require("git", "meson")
    if not (SOURCE / ".git").exists():
        pytest.skip("needs a git checkout")
    prefix, clone = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", SOURCE, clone)
    quickly = "-Dtests=disabled", "-Doptimization=0", "-Ddebug=false"  # the packages are optimised
    run("meson", "setup", "build", f"--prefix={prefix}", *quickly, cwd=clone)
    run("meson", "install", "-C", "build", cwd=clone)
    shutil.rmtree(clone)
    return Installation(prefix, "", {})


@pytest.fixture(params=["from_packages", "from_a_clone"])
def installed(request, monkeypatch):
    """Each installation in turn. Its programs stand in for the built ones."""
    installation = request.getfixturevalue(request.param)
    binaries = installation.find("bin/knnd").parent
    monkeypatch.setattr(programs, "BUILD", binaries)
    monkeypatch.setenv("PATH", str(binaries), prepend=os.pathsep)
    for name, value in installation.env.items():
        monkeypatch.setenv(name, str(value))
    return installation


def test_the_shipped_configuration_serves_and_keeps_an_index(installed, here):
    unit = installed.find("knnd.service").read_text()
    program, option, shipped = re.search(r"^ExecStart=(.*)", unit, re.M)[1].split()
    assert Path(installed.root + program) == programs.BUILD / "knnd"
    run("knnd", option, installed.root + shipped, "--check-config")

    settings = Path(installed.root + shipped).read_text()
    assert "\ndata-dir = /var/lib/knnd\n" in settings
    (here / "knnd.conf").write_text(settings.replace("/var/lib/knnd", str(here / "data")))
    points, queries = np.split(np.random.default_rng(1).random((5020, 3)), [5000])
    np.save("points.npy", points)
    np.save("queries.npy", queries)
    distances = np.linalg.norm(queries[:, None] - points, axis=2)

    with Daemon(option, "knnd.conf") as daemon:
        daemon.knn("load", "cloud", "points.npy")
    with Daemon(option, "knnd.conf") as daemon:
        found = np.array(rows_of(daemon.knn("query", "cloud", "queries.npy", "-k", 3).stdout))
    assert found[:, 2].tolist() == np.argsort(distances)[:, :3].ravel().tolist()
    assert found[:, 3] == pytest.approx(np.sort(distances)[:, :3].ravel(), rel=1e-12)


def test_the_settings_that_are_commented_out_exist(installed):
    keys = re.findall(r"^;?([a-z-]+) = ", installed.find("etc/knnd/knnd.conf").read_text(), re.M)
    usage = run("knnd", "--help").stdout
    assert keys and [key for key in keys if f"--{key} " not in usage] == []


@pytest.mark.parametrize("name", ["haproxy.cfg", "kubernetes.yaml"])
def test_the_examples_for_replicas_are_there(installed, name):
    assert installed.find(f"examples/{name}").read_text() == (SOURCE / "deploy" / name).read_text()


def test_the_example_compiles_against_the_library(installed, here):
    host.require("cc", "pkg-config")
    env = {"PKG_CONFIG_LIBDIR": installed.find("knnd.pc").parent}
    flags = run("pkg-config", "--cflags", "--libs", "knnd", env=env).stdout.split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, installed.find("nearest.c"), *flags, "-o", "nearest")
    with Daemon() as daemon:
        library = installed.find("libknnd.so.1")
        env = {"LD_LIBRARY_PATH": library.parent, "KNND_SERVER": daemon.address}
        assert run("./nearest", env=env).stdout == "corner 3 at 1\ncorner 1 at 3\n"


def test_the_library_exports_its_header_and_nothing_else(installed):
    library = installed.find("libknnd.so.1")
    declared = re.findall(r"^KNND_API .*?(\w+)\(", installed.find("knnd.h").read_text(), re.M)
    exported = run("nm", "-D", "--defined-only", "--just-symbols", library).stdout.split()
    assert sorted(exported) == sorted(declared)

    used = run("nm", "-D", "--undefined-only", "--just-symbols", library).stdout
    forbidden = r"^(_?exit|f?printf|__f?printf_chk|f?puts|perror|signal|sigaction|pthread_create)\b"
    assert "sendmsg" in used
    assert not re.findall(forbidden, used, re.M)


def manual(installed, name):
    host.require("man", "groff")
    path = installed.find(f"man/man?/{name}*")
    env = {"LC_ALL": "C.UTF-8", "MANWIDTH": "200"}  # wide enough for a temporary folder's name
    shown = run("man", "--warnings", "--local-file", path, env=env)
    assert shown.stderr == ""
    return " ".join(shown.stdout.split())


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("knn.1", "cli.md"),
        ("libknnd.3", "library.md"),
        ("knnd.conf.5", "configuration.md"),
        ("knnd.8", "daemon.md"),
    ],
)
def test_a_man_page_has_every_word_of_its_source_and_no_markdown(installed, name, page):
    shown = manual(installed, name)
    # The title, links' targets, the language of code, and the heading of a table's first column.
    left_out = r"\A#.*|\]\(.*?\)|```\w+|\n\n\|[^|]*"
    words = re.findall(r"\w+", re.sub(left_out, " ", installed.find(page).read_text()).lower())
    assert set(words) - set(re.findall(r"\w+", shown.lower())) == set()
    assert not re.findall(r"`|\*\*|\]\(|\|---| ##+ ", shown)


@pytest.mark.parametrize(("program", "name"), [("knn", "knn.1"), ("knnd", "knnd.8")])
def test_a_man_page_has_every_option(installed, program, name):
    assert " ".join(run(program, "--help").stdout.split()) in manual(installed, name)


@pytest.mark.parametrize(("name", "file"), [("bash", "completions/knn"), ("zsh", "_knn")])
def test_the_shells_complete(installed, tmp_path, name, file):
    with Shell(name, installed.find(file).parent, tmp_path, {}) as shell:
        assert shell.offers("knn qu") == {"query"}
        assert shell.offers("knnd --self") == {"--self-test"}


def test_systemd_accepts_the_units(installed, here):
    host.require("systemd-analyze", "man")
    for name in ("knnd.service", "knnd.socket"):
        text = installed.find(name).read_text()
        (here / name).write_text(re.sub(r"=(?=\S*/bin/knnd )", f"={installed.root}", text))
    env = {"MANPATH": installed.find("knn.1*").parents[1]}
    verified = run("systemd-analyze", "verify", "--recursive-errors=no", *here.iterdir(), env=env)
    assert verified.stderr == ""
    run("systemd-analyze", "security", "--offline=yes", "--threshold=20", here / "knnd.service")


def test_the_service_user_can_open_a_gpu_and_clients_have_a_group(installed, here):
    host.require("systemd-sysusers")
    (here / "etc").mkdir()
    users = installed.find("sysusers.d/knnd.conf")
    plan = run("systemd-sysusers", "--root", here, users).stderr
    assert "\nUser=knnd\n" in installed.find("knnd.service").read_text()
    assert (here / "etc/passwd").read_text().startswith("knnd:"), plan
    groups = re.findall(r"^(\w+):.*:knnd$", (here / "etc/group").read_text(), re.M)
    assert sorted(groups) == ["render", "video"]
    assert re.search(r"^knnd-users:x:\d+:$", (here / "etc/group").read_text(), re.M)


def test_installing_again_keeps_the_configuration(here):
    host.require("meson")
    install = ("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", here)
    run(*install)
    (settings,) = here.rglob("etc/knnd/knnd.conf")
    settings.write_text("[knnd]\n")
    run(*install)
    assert settings.read_text() == "[knnd]\n"


def test_the_packages_keep_to_debian_policy(tmp_path_factory):
    host.require("lintian")
    packages = host.packages(tmp_path_factory)
    assert sorted(packages) == ["knn", "knnd", "libknnd-dev", "libknnd1"]
    assert run("dpkg-deb", "-I", packages["knnd"], "conffiles").stdout == "/etc/knnd/knnd.conf\n"
    assert run("lintian", "--fail-on=none", *packages.values()).stdout == ""


def test_quickstart(here):
    host.require_packages("build_packages")
    quickstart, env = SOURCE / "deploy/quickstart", {"KNND_BUILD": str(BUILD), "TMPDIR": str(here)}
    assert len(rows_of(run(quickstart, env=env).stdout)) == 15

    (here / "the points.csv").write_text("x,y\n0,0\n3,4\n")
    (here / "queries.csv").write_text("x,y\n3,0\n")
    done = run(quickstart, "the points.csv", "queries.csv", env=env)
    assert rows_of(done.stdout) == [(0, 0, 0, 3), (0, 1, 1, 4)]
    assert "missing.csv" in run(quickstart, "missing.csv", "queries.csv", env=env, status=1).stderr
    assert sorted(os.listdir()) == ["queries.csv", "the points.csv"]
