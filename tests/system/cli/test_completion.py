"""Completion in bash and zsh, and that it and the manual keep up with the programs' options."""

import os
import re

import pytest

from programs import BUILD, SOURCE, options_in_help, run
from shells import Shell

pytestmark = pytest.mark.unsanitized

COMMANDS = {
    "load",
    "list",
    "info",
    "drop",
    "stats",
    "query",
    "radius",
    "pairs",
    "histogram",
    "match",
    "bench",
}


@pytest.fixture(scope="module", params=["bash", "zsh"])
def shell(request, tmp_path_factory):
    name, home = request.param, tmp_path_factory.mktemp("home")
    # Without --server, nothing of the host's is asked for its indexes.
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "KNND_SERVER": f"unix:{home}/nobody"}
    with Shell(name, BUILD / "deploy/completion", home, env) as running:
        yield running


def test_the_help_and_the_manual_have_the_same_settings():
    """The help comes from the table of options, and knnd.conf(5) from the manual."""
    usage = run(BUILD / "knnd", "--help").stdout.split("\n\n", 2)[2]  # after the actions
    in_help = re.findall(r"^  --([a-z-]+(?: [A-Z:]+)?)", usage, re.M)
    rows = re.findall(r"^\| (`.*?`) \|", (SOURCE / "docs/configuration.md").read_text(), re.M)
    in_manual = re.findall(r"`(.*?)`", " ".join(rows).replace(r"none\|query\|admin", "ROLE"))
    assert in_help and sorted(in_help) == sorted(in_manual)


def test_every_option_of_knnd_is_offered(shell):
    assert shell.offers("knnd -") == options_in_help("knnd")


def test_every_option_of_knn_is_offered(shell):
    offered = set().union(*(shell.offers(f"knn {command} -") for command in COMMANDS))
    assert offered == options_in_help("knn") - {"-h"}


def test_options_follow_the_command(shell):
    assert shell.offers("knn query scan --k") == {"--keep", "--kth"}
    assert shell.offers("knn radius scan --k") == {"--keep"}
    assert shell.offers("knn --timeout 5 drop --js") == {"--json"}
    assert shell.offers("knn match words --g") == {"--gram"}
    assert shell.offers("knn query scan --g") == set()


def test_commands_and_values(shell):
    assert shell.offers("knn ") == COMMANDS
    assert shell.offers("knn --server 127.0.0.1:1 l") == {"load", "list"}
    assert shell.offers("knn load --metric c") == {"chebyshev", "cosine"}
    assert shell.offers("knn load --metric d") == {"dot"}
    assert shell.offers("knn load --dtype=f") == {"f32", "f64"}
    assert {"CP1250", "CP1251"} <= shell.offers("knn load --encoding CP125")
    assert shell.offers("knn query scan -k ") == set()
    assert shell.offers("knnd --device g") == {"gpu"}
    assert shell.offers("knnd --anonymous ") == {"none", "query", "admin"}
    assert shell.offers("knnd --loops ") == set()


@pytest.mark.parametrize(
    "line",
    [
        "knn load scan",
        "knn query -k 3 scan",
        "knn query --points",
        "knn query --points points.npy",
        "knn pairs scan --self -o",
        "knn list --tls-ca",
        "knnd --config",
        "knnd --admin-token-file",
    ],
)
def test_files(shell, tmp_path, line):
    (tmp_path / "points.csv").touch()
    assert {os.path.basename(path) for path in shell.offers(f"{line} {tmp_path}/p")} == {
        "points.csv"
    }


def test_indexes_come_from_the_server_on_the_line(shell, daemon):
    daemon.knn("load", "tabbed.1", "-", stdin=b"1,2\n")
    assert shell.offers(f"knn --server {daemon.address} drop tabb") == {"tabbed.1"}
    assert shell.offers(f"knn query --server={daemon.address} -k 3 tabb") == {"tabbed.1"}
    assert shell.offers("knn drop tabb") == set()
    assert shell.offers(f"knn --server unix:other drop --server {daemon.address} tabb") == {
        "tabbed.1"
    }


def test_a_load_may_have_several_servers(shell):
    assert shell.offers("knn load --server unix:one --se") == {"--server"}
