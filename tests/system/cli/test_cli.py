"""knn's commands, outputs and exit statuses."""

import contextlib
import csv
import gzip
import io
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from test_completion import COMMANDS

from programs import BUILD, DEADLINE, eventually, knn, options_in_help, rows_of, run


@pytest.fixture
def pair(daemon, here):
    """The index "pair", and its file."""
    (here / "pair.csv").write_text("x,y\n0,0\n3,4\n")
    daemon.knn("load", "pair", "pair.csv")


def files():
    return sorted(os.listdir())


@pytest.mark.usefixtures("pair")
def test_describing_and_dropping(daemon):
    info = daemon.json("info", "pair")
    shape = {"name": "pair", "points": 2, "dimensions": 2, "dtype": "f64", "metric": "euclidean"}
    assert shape.items() <= info.items()
    assert info in daemon.json("list")
    assert info["generation"] in daemon.knn("list").stdout
    assert info["generation"] in daemon.knn("info", "pair").stdout
    assert daemon.json("stats")["device_bytes"] >= info["device_bytes"] > 0
    assert daemon.json("load", "pair", "pair.csv", "--dtype", "f32")["dtype"] == "f32"
    assert daemon.json("drop", "pair") == {"dropped": "pair"}
    for command in ("info pair", "drop pair", "query pair --self -k 1"):
        assert "no index named 'pair'; knn list" in daemon.knn(*command.split(), status=1).stderr


@pytest.mark.usefixtures("pair")
def test_csv_rows_are_short_and_arrays_are_padded(daemon):
    query = ["query", "pair", "-", "-k", 3, "--max-distance", 5]
    queries = b"0,0\n100,100\n6,8\n"
    text = "query,rank,id,distance\n0,0,0,0\n0,1,1,5\n2,0,1,5\n"
    assert daemon.knn(*query, stdin=queries).stdout == text
    assert daemon.knn(*query, "-o", "out.csv", stdin=queries).stdout == ""
    assert Path("out.csv").read_text() == text

    arrays = ["--out-ids", "ids.npy", "--out-distances", "distances.npy"]
    assert daemon.knn(*query, *arrays, stdin=queries).stdout == ""
    ids, distances, inf = np.load("ids.npy"), np.load("distances.npy"), np.inf
    assert (ids.dtype, distances.dtype) == ("i8", "f8")
    assert ids.tolist() == [[0, 1, -1], [-1, -1, -1], [1, -1, -1]]
    assert distances.tolist() == [[0, 5, inf], [inf, inf, inf], [5, inf, inf]]
    daemon.knn(*query, *arrays, stdin=b"")
    assert np.load("ids.npy").shape == (0, 3)
    piped = daemon.knn("query", "pair", "--self", "-k1", "--out-ids=-").raw
    assert np.load(io.BytesIO(piped)).tolist() == [[1], [0]]


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_printed_distances_round_trip(daemon, dtype):
    np.save("points.npy", np.random.default_rng(9).random((300, 2)).astype(dtype))
    daemon.knn("load", "noise", "points.npy")
    query = ["query", "noise", "--self", "-k", 2]
    text = daemon.knn(*query, "-o", "-", "--out-distances", "distances.npy").stdout
    printed = np.array([row[3] for row in rows_of(text)], dtype)
    assert printed.tobytes() == np.load("distances.npy").tobytes()
    for line in text.splitlines()[1:6]:
        assert line in daemon.knn(*query, "--max-distance", line.split(",")[3]).stdout.splitlines()


@pytest.mark.usefixtures("pair")
def test_files_appear_only_on_success(daemon):
    queries = np.zeros((400_000, 2))
    queries[399_998, 1] = np.nan
    np.save("queries.npy", queries)
    Path("out.csv").write_text("earlier results")
    before = files()
    query = ["query", "pair", "queries.npy", "-k", 1]
    failure = daemon.knn(*query, "-o", "out.csv", "--out-ids", "ids.npy", status=1)
    assert "row 399998, column 1" in failure.stderr
    assert (
        "No space left" in daemon.knn(*query, "-o", "/dev/full", "--out-ids", "i", status=1).stderr
    )
    assert "No such file" in daemon.knn(*query, "-o", "missing/out.csv", status=1).stderr
    for outputs in (["-o", "./queries.npy"], ["--out-ids", "a", "--out-distances", "./a"]):
        assert "would be overwritten" in daemon.knn(*query, *outputs, status=2).stderr
    assert (files(), Path("out.csv").read_text()) == (before, "earlier results")


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    "line",
    [
        "query pair queries.csv -k 2 --keep note",
        "pairs pair --self --edges 0,9",
        "histogram pair",
    ],
)
def test_output_is_what_its_name_says(daemon, line):
    def cells(text, delimiter):
        return list(csv.reader(io.StringIO(text.decode(), newline=""), delimiter=delimiter))

    def written(name):
        daemon.knn(*line.split(), "-o", name)
        return Path(name).read_bytes()

    Path("queries.csv").write_text("x,y,note\n" + '1,1,"a, ""b,""\tc\nd"\n2,2,e\n' * 20_000)
    Path("in.fits").mkdir()
    plain = daemon.knn(*line.split()).raw
    assert plain == written("in.fits/out") == written("out.dat")
    assert plain == gzip.decompress(written("out.csv.gz")) == gzip.decompress(written("OUT.GZ"))
    assert cells(written("out.tsv"), "\t") == cells(plain, ",")
    assert gzip.decompress(written("out.TSV.gz")) == written("out.tsv")


@pytest.mark.usefixtures("pair")
def test_a_stream_gets_csv_whatever_its_name(daemon):
    os.mkfifo("pipe.fits.gz")
    with open(os.open("pipe.fits.gz", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        daemon.knn("query", "pair", "--self", "-k", 1, "-o", "pipe.fits.gz")
        assert rows_of(pipe.read()) == [(0, 0, 1, 5), (1, 0, 0, 5)]


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize("name", ["out.csv.gz", "out.tsv"])
@pytest.mark.parametrize("rows", [2, 50_000], ids=["in closing", "in writing"])
def test_a_file_that_cannot_be_written_whole_does_not_appear(daemon, name, rows):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    np.save("queries.npy", np.random.default_rng(3).random((rows, 2)))
    before = files()
    query = ["query", "pair", "queries.npy", "-k", 1, "-o", name]
    said = daemon.knn(*query, status=1, preexec_fn=limit_files).stderr
    assert f"{name}: File too large" in said and files() == before


@pytest.mark.usefixtures("pair")
def test_output_follows_a_link_and_keeps_the_mode(daemon):
    Path("target").touch(0o600)
    Path("link").symlink_to("target")
    daemon.knn("query", "pair", "--self", "-k", 1, "-o", "link")
    assert rows_of(Path("target").read_text()) == [(0, 0, 1, 5), (1, 0, 0, 5)]
    assert Path("target").stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("pair")
@pytest.mark.unsanitized  # sanitizers reserve terabytes of addresses
def test_queries_larger_than_memory(daemon):
    limit = 64 << 20
    np.save("queries.npy", np.tile([(0.0, 1), (3, 3), (9, 9)], (2_000_000, 1)))
    assert Path("queries.npy").stat().st_size > limit
    query = ["query", "pair", "queries.npy", "-k", 1, "--out-ids", "ids.npy"]
    daemon.knn(*query, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)))
    assert np.array_equal(np.load("ids.npy").ravel(), np.tile([0, 1, 1], 2_000_000))


@pytest.mark.usefixtures("pair")
def test_odd_standard_streams(daemon):
    def shell(line, status=0):
        return run("sh", "-c", f"{BUILD / 'knn'} --server {daemon.address} {line}", status=status)

    assert "standard output" in shell("query pair --self -k 1 >&-", status=1).stderr
    assert "standard input" in shell("query pair - -k 1 <&-", status=1).stderr
    shell("load pair pair.csv 2>&-")
    Path("log").write_text("kept\n")
    shell("query pair --self -k 1 -o /dev/fd/3 3>>log")
    assert Path("log").read_text().startswith("kept\nquery,rank")


@pytest.mark.usefixtures("pair")
def test_a_slow_reader_is_not_a_time_out(daemon):
    np.save("queries.npy", np.zeros((1_000_000, 2)))
    query = f"--server {daemon.address} --timeout 3 query pair queries.npy -k 2"
    assert run("sh", "-c", f"{BUILD / 'knn'} {query} | (sleep 4; wc -l)").stdout == "2000001\n"


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize("bad", ["1e200,0", "word,0"], ids=["for the server", "for knn"])
def test_an_error_comes_after_the_results(daemon, bad):
    Path("queries.csv").write_text("0,0\n" * 300_000 + f"{bad}\n")
    query = f"{BUILD / 'knn'} --server {daemon.address} query pair queries.csv -k 2"
    _columns, *results, last = run("sh", "-c", f"{query} 2>&1", status=1).stdout.splitlines()
    assert last.startswith("knn: ") and ("row 300000" in last or "line 300001" in last)
    assert len(rows_of("\n".join(results))) > 0


@pytest.mark.usefixtures("pair")
def test_refusals(daemon):
    query = ["query", "pair", "-", "-k"]
    assert "have 3 dimensions" in daemon.knn(*query, 1, stdin=b"1,2,3\n", status=1).stderr
    assert "limit of 65536" in daemon.knn(*query, 2**32 - 1, status=1).stderr
    assert "No such file" in daemon.knn("load", "other", "missing.csv", status=1).stderr
    assert "an index's name" in daemon.knn("load", "a/b", "pair.csv", status=1).stderr
    assert "cannot connect to unix:none" in knn("--server", "unix:none", "list", status=1).stderr


@pytest.mark.usefixtures("pair")
def test_progress_shows_on_a_terminal_alone(daemon):
    query = ["--server", daemon.address, "query", "pair", "--self", "-k", "1", "-o", "out.csv"]
    assert knn(*query).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "knn", *query], stderr=terminal, check=True, timeout=DEADLINE)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"% answered" in shown
    assert shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "find",
        "list extra",
        "list --jso",
        "list --json=yes",
        "list -k 1",
        "list --timeout -1",
        "list --server nowhere",
        "info",
        "load name",
        "load name file --dtype f16",
        "load name file --metric sideways",
        "query name file",
        "query name file -k",
        "query name file -k 0",
        "query name file -k -1",
        "query name file -k 1.5",
        "query name file -k 1 --max-distance nan",
        "query name file -k 1 --max-distance nan",
        "query name file -k 1 --self",
        "query name file -k 1 --dtype f32",
        "query name file -k 1 --points file",
        "query - -k 1 --points -",
        "query name file -k 1 --out-ids - --out-distances /dev/stdout",
        "bench name file -k 1 --connections 0",
        "bench name file -k 1 --rate 0",
    ],
)
def test_bad_options(line):
    done = knn("--server", "unix:none", *line.split(), status=2)
    assert done.stdout == ""
    command = line.split(" ")[0]
    help = f"{command} --help" if command in COMMANDS else "--help"
    assert done.stderr.endswith(f"\nTry knn {help}.\n")


MISUSES = {
    "load a b --box 1,": "commas between",
    "load a b --box -1": "0 or more",
    "load a b --box nan": "0 or more",
    "load a b --box 1 --metric cosine": "--box does not go with --metric cosine",
    "load a b --box 1 --metric dot": "--box does not go with --metric dot",
    "load a b --box 1 --metric sphere": "--box does not go with --metric sphere",
    "load a b --dtype f32 --metric sphere": "float64",
    "load a b --unit km": "load does not take --unit",
    "load a b --encoding klingon": "iconv -l",
    "load a b --encoding=": "cannot be empty",
    "load a b --comments --no-comments": "--comments does not go with --no-comments",
    "query --points a b -k 1 --points-no-comments --points-comments": "--points-comments does not",
    "load a b --ignore-case": "--ignore-case needs --dtype tokens or text",
    "match --points a b -k 1 --ignore-case": "--ignore-case needs --dtype tokens or text",
    "query a --self -k 1 --skip-invalid": "no use for --skip-invalid",
    "bench a b -k 1 --skip-invalid": "bench does not take --skip-invalid without --points",
    "match --points a b -k 1 --skip-invalid": "match does not take --skip-invalid",
    "query a b -k 1 -o m.fits": "for FITS, but -o writes CSV; name it .csv",
    "query a b -k 1 -o m.FITS.GZ": "for FITS",
    "query a b -k 1 -o m.npy": "--out-ids and --out-distances",
    "query a b -k 1 -o m.npy.gz": "--out-ids and --out-distances",
    "radius a b -r 1 --output m.Parquet": "for Parquet",
    "pairs a b --edges 0,1 -o m.xlsx": "for a workbook",
    "match a b -k 1 -o m.json": "for JSON",
    "histogram a -o m.h5": "for HDF5",
    "histogram a -o m.csv.zst": "for zstd",
    "query a b -k 1 -o m.tar.gz": "for an archive",
    "query a b -k 1 -o m.ivecs": "for fvecs",
    "query a b -k 1 --out-ids m.csv": "for CSV, but --out-ids writes a plain .npy",
    "query a b -k 1 --out-ids m.npz": "for NumPy's .npz",
    "query a b -k 1 --out-ids m.gz": "for gzip",
    "query a b -k 1 --out-distances m.tsv": "for TSV",
    "query a b -k 1 --out-distances m.NPY.gz": ".npy in gzip",
    "query a b -k 1 --box 1": "without --points",
    "query a b -k 1 --unit miles": "expected deg",
    "query --points a b -k 1 --unit km": "--unit needs --metric sphere",
    "query a b -r 1": "query does not take -r",
    "query a b -k 1 --count": "query does not take --count",
    "query a b -k 1 --kth --ids-only": "--ids-only does not go with --kth",
    "query a b -k 1 --kth --out-ids c": "--out-ids does not go with --kth",
    "query a b -k 1 --kth --row-numbers": "--row-numbers does not go with --kth",
    "query a b -k 1 --ids-only --out-distances c": "does not go with --ids-only",
    "query a --self -k 1 --id-column c": "no use for --id-column",
    "radius a b": "by -r or --radius-column",
    "radius --points a b -r -1": "-r is -1, but euclidean distances are 0 or more",
    "query --points a b -k 1 --metric cosine --max-distance -1": "--max-distance is -1, but cosine",
    "radius a b -r nan": "expected a number",
    "radius a b -r -1x": "expected a number",
    "radius a b -r 1 -k 1": "radius does not take -k",
    "radius a b -r 1 --out-ids c": "radius does not take --out-ids",
    "radius a b -r 1 --radius-column c": "-r does not go with --radius-column",
    "radius a b -r 1 --count --ids-only": "--ids-only does not go with --count",
    "radius a --self --radius-column c": "no use for --radius-column",
    "radius --points - --self --radius-column c": "regular file",
    "pairs a b": "by --edges or --bins",
    "pairs a b --edges 1": "two edges",
    "pairs a b --edges 0,2,1": "out of order",
    "pairs a b --edges 0,1,1": "out of order",
    "pairs --points a b --edges -1,1": "an edge is -1",
    "pairs a b --edges 0,nan": "expected numbers",
    "pairs --points a b --bins -1:1:2": "0 or more",
    "pairs --points a b --metric dot --bins -9:-1:2 --log": "LOW above 0",
    "pairs a b --bins 5": "LOW:HIGH:N",
    "pairs a b --edges 0,1;2": "commas between",
    "pairs a b --edges " + ",".join(map(str, range(2050))): "at most 2048 bins",
    "pairs a b --edges 1,2 --log": "--log needs --bins",
    "pairs a b --edges 0,1 --bins 0:1:1": "--edges does not go with --bins",
    "pairs a b --edges 0,1 --ids-only": "pairs does not take --ids-only",
    "pairs a b --bins 0:1": "LOW:HIGH:N",
    "pairs a b --bins 0:1:0": "LOW:HIGH:N",
    "pairs a b --bins 0:1:2.5": "LOW:HIGH:N",
    "pairs a b --bins 0:inf:2": "LOW:HIGH:N",
    "pairs a b --bins 1:1:2": "LOW must be below HIGH",
    "pairs a b --bins 0:1:2049": "at most 2048 bins",
    "pairs a b --bins 0:1:2 --log": "LOW above 0",
    "pairs a b --bins 1:1.0000000000000002:3": "too narrow",
    "bench a b": "what to time",
    "bench a b -k 1 -r 1": "-k does not go with -r",
    "bench a b -k 1 --count": "--count does not go with -k",
}


@pytest.mark.parametrize("line", MISUSES, ids=lambda line: line[:50])
def test_a_misused_option_is_named_before_connecting(line):
    assert MISUSES[line] in knn("--server", "unix:none", *line.split(), status=2).stderr


@pytest.fixture(scope="module")
def listed():
    return options_in_help("knn")


# Values that parse, for the options that do not take 1.
VALUES = {"metric": "cosine", "dtype": "f64", "unit": "km", "format": "csv", "encoding": "latin1"}
VALUES |= {"delimiter": "tab", "decimal": "point", "edges": "0,1", "where": "x=0:1"}
VALUES |= {"server": "unix:none"}


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_a_commands_help_has_just_the_options_that_it_takes(command, listed):
    def complaint(*words):
        """Each line lacks its question or has the wrong operands, so none is run."""
        spare = ["a", "b"] if command in ("list", "stats", "histogram") else []
        return knn(command, *spare, *words, status=2, env={"KNND_SERVER": "unix:none"}).stderr

    def is_taken(option, *others):
        value = VALUES.get(option.lstrip("-").removeprefix("points-"), "1")
        said = complaint(*others, f"{option}={value}" if option[1] == "-" else option + value)
        said = complaint(*others, option) if "takes no value" in said else said
        assert re.match(f"knn: ({command}|say) ", said), said
        return "does not take" not in said

    shown = set(re.findall(r"(?<![\w-])(--[a-z][a-z-]*|-[a-z]\b)", knn(command, "-h").stdout))
    always = {"-h", "--help", "--version"}
    others = ["--points", "p"] if is_taken("--points") else []
    assert shown == always | {option for option in listed - always if is_taken(option, *others)}


def test_help_is_asked_for_in_any_way():
    alone = knn("radius", "--help").stdout
    assert alone.startswith("Usage: knn radius NAME FILE -r R")
    for line in ("-h radius", "help radius", "--timeout x radius a b c d --bogus -r -1 --help"):
        assert knn(*line.split()).stdout == alone
    assert knn("help").stdout == knn("--help").stdout
    assert "unknown command 'find'" in knn("help", "find", status=2).stderr
    assert "Try knn radius --help" in knn("--bogus", "radius", status=2).stderr
    assert "say how far" in knn("radius", "--", "help", "--help", status=2).stderr


def test_version():
    assert knn("--version").stdout.split()[1] == run(BUILD / "knnd", "--version").stdout.split()[1]


def test_a_private_daemon(here):
    (here / "points.csv").write_text("a,b,c\n0,0,9\nnan,0,9\n3,4,9\n")
    query = ["query", "--points", "points.csv", "--skip-invalid", "-k", 1]
    options = {"env": {"TMPDIR": str(here)}, "stdin": b"b,z,a\n4,7,4\n"}
    assert rows_of(knn(*query, "-", "--columns", "a,b", **options).stdout) == [(0, 0, 2, 1)]
    apart = ["--columns", "z,a", "--points-columns", "0,1"]
    assert rows_of(knn(*query, "-", *apart, **options).stdout) == [(0, 0, 2, 4)]
    assert rows_of(knn(*query, "--self", **options).stdout) == [(0, 0, 2, 5), (2, 0, 0, 5)]
    numbered = ["query", "--points", "-", "--points-header", "points.csv", "--columns", "0,1"]
    (here / "points.csv").write_text("3,4\n")
    assert rows_of(knn(*numbered, "-k", 1, stdin=b"0,1\n0,0\n").stdout) == [(0, 0, 0, 5)]
    assert files() == ["points.csv"]


def test_a_private_daemon_is_found_on_path_or_explained(here):
    shutil.copy(BUILD / "knn", here)
    libraries = f"{BUILD / 'client'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    query = [here / "knn", "query", "--points", "-", "--self", "-k", 1]

    def attempt(status, **env):
        return run(*query, stdin=b"0\n2\n", status=status, env=env | {"LD_LIBRARY_PATH": libraries})

    path = f"{BUILD}:{os.environ['PATH']}"
    assert rows_of(attempt(0, PATH=path).stdout) == [(0, 0, 1, 2), (1, 0, 0, 2)]
    assert "cannot run it" in attempt(1, PATH=str(here)).stderr
    assert "no OpenCL device" in attempt(1, PATH=path, OCL_ICD_VENDORS=str(here)).stderr


def is_running(pid):
    with contextlib.suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def child_of(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"PPid:\t{pid}\n" in status.read_text():
                return int(status.parent.name)
    return None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_daemon_and_no_output(here, number):
    command = [BUILD / "knn", "query", "--points", "-", "--self", "-k", "1", "-o", "out.csv"]
    env = os.environ | {"TMPDIR": str(here)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
        eventually(lambda: list(here.glob(".knn-*")))
        child = child_of(process.pid)
        assert is_running(child)
        process.send_signal(number)
        assert process.wait(DEADLINE) == -number
    eventually(lambda: not is_running(child))
    assert "out.csv" not in files()
    assert number == signal.SIGKILL or files() == []
