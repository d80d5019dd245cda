"""The INI file, the token files, and --check-config."""

import re
import socket

import pytest

from credentials import Secrets, openssl, write_secret
from programs import BUILD, SOURCE, Daemon, check_config, run
from wire import Client, refused


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "knnd.conf"


def fault_of(file, text, *options):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_config("--config", file, *options, status=2)


# ---- What is read ----

SAVED = {
    "plain": "[knnd]\nlisten = unix:a#b\nmax-frame = 1M\n",
    "on Windows": "\ufeff[knnd]\r\nlisten = unix:a#b\r\nmax-frame = 1M",
    "with CR alone": "[knnd]\rlisten = unix:a#b\rmax-frame = 1024k\r",
    "loosely": "\n  [KNND] \n\tListen=unix:a#b\t\n    MAX-FRAME : 1MiB \n\n",
    "with comments": f"# {'x' * 300}\n[knnd] # a\nlisten = unix:a#b  # b\n;c\nmax-frame = 1M ; d\n",
    "without a section": "listen = unix:a#b\nmax-frame = 1048576\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_means_the_same_however_it_was_saved(here, text):
    (here / "etc").mkdir()
    (here / "etc/knnd.conf").write_bytes(text.encode())
    # A list of addresses in the file would be overridden by the usual option.
    with Daemon("--config", "etc/knnd.conf", bare=True) as daemon:
        assert "listening on unix:etc/a#b\n" in daemon.log
        with Client(daemon) as client:
            assert client.welcome.max_frame == 1 << 20


def test_an_option_overrides_the_file_at_the_start_and_on_a_reload(file):
    file.write_text("listen = unix:unused\nmax-frame = 1M\nhost-memory = 3G\n")
    with Daemon("--max-frame", "2M", "--config", file) as daemon:
        for _ in range(2):
            with Client(daemon) as client:
                assert client.welcome.max_frame == 2 << 20
                assert client.stats()["host_limit_bytes"] == 3 << 30
            daemon.reload()
        assert daemon.log.count("listening on") == 1 and "restart" not in daemon.log
    assert "knnd.conf:1: max-frame = 1: " in fault_of(file, "max-frame = 1", "--max-frame", "2M")


def test_a_file_may_name_several_devices(file):
    file.write_text("device = 0\ndevice = 1\n")
    assert check_config("--config", file) == ""
    assert "knnd.conf:17: device = 0: at most 16 devices" in fault_of(file, "device = 0\n" * 17)


def test_every_setting_is_in_the_help_and_the_manual(file):
    _, actions, settings = run(BUILD / "knnd", "--help").stdout.split("\n\n", 2)
    names = re.findall(r"^  --([\w-]+)", settings, re.M)
    manual = (SOURCE / "docs/configuration.md").read_text()
    assert "listen" in names
    assert [name for name in names if not re.search(f"`{name}[ `]", manual)] == []
    for name in names:
        assert f"the value of {name} without quotes" in fault_of(file, f'{name} = ""')
    for name in re.findall(r"--([\w-]+)", actions):
        assert f"there is no setting '{name}'" in fault_of(file, f"{name} = yes")


def test_the_check_leaves_the_device_the_port_and_the_data_alone(file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        file.write_text(f"listen = 127.0.0.1:{port}\nlisten = unix:socket\ndata-dir = data\n")
        assert check_config("--config", file, env={"OCL_ICD_VENDORS": str(tmp_path)}) == ""
    assert list(tmp_path.iterdir()) == [file]


# ---- What is refused ----


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("max_frame = 1M", "there is no setting 'max_frame'"),
        ("no-coalesce", "expected NAME = VALUE"),
        ("[knnd", "expected NAME = VALUE"),
        ("[knnd] loops = 2", "a line of its own"),
        ("max-indexes = 6", "max-indexes was set on line 2"),
        ("max-frame = 1,000,000", "expected a whole number"),
        ("max-frame = 16MB", "expected a whole number"),
        ("max-frame = 1.5M", "expected a whole number"),
        ("max-frame = 2G", "the most is 1073741824"),
        ("max-work = 18446744073709551617", "the most is"),
        ("max-work = 16777217T", "the most is"),
        ("max-connections = -1", "expected a whole number"),
        ("loops = 0", "the least is 1"),
        ("idle-timeout = 5m", "expected a number of seconds"),
        ("idle-timeout = 0,5", "expected a number of seconds"),
        ("idle-timeout = nan", "expected a number of seconds"),
        ("no-coalesce = maybe", "expected yes or no"),
        ("anonymous = everyone", "expected none, query or admin"),
        ("anonymous = none", "nobody could connect"),
        ("device = tpu", "expected auto, gpu, cpu or a number"),
        ("data-dir = # none", "it is empty"),
        ('data-dir = "/var/lib/knnd"', "without quotes"),
        ("data-dir =\u00a0/var/lib/knnd", "no-break space"),
        ("data-dir = ~/indexes", "~ is not expanded"),
        pytest.param(f"data-dir = /{'x' * 5000}", "the line is longer than", id="long"),
        ("listen = 127.0.0.1", "listen = 127.0.0.1: "),
        ("listen = 0.0.0.0:0", "other hosts can reach 0.0.0.0:0"),
        ("http = unix:probes", "expected HOST:PORT"),
        ("admin-token-file = missing", "missing: No such file"),
        ("query-token-file = .", "Is a directory"),
        ("tls-certificate = server.pem", "it needs tls-key too"),
        ("tls-key = server.key", "it needs tls-certificate too"),
        ("tls-client-ca = ca.pem", "it needs tls-certificate too"),
    ],
)
def test_an_error_names_its_line(file, line, words):
    fault = fault_of(file, f"[knnd]\r\nmax-indexes = 5\n\n; a comment\n{line}\nslow-request = 2\n")
    assert fault.startswith(f"error: {file}:5: ") and words in fault


def test_the_first_error_is_the_one_named(file):
    for lines in (["nonsense", "loops = 0"], ["loops = 0", "nonsense"]):
        assert f"{file}:1: " in fault_of(file, "\n".join(lines))
    assert f"{file}:2: the only section is [knnd]" in fault_of(file, "[server]\nloops = 1")


def test_what_is_no_text_file_is_refused_by_name(file):
    assert f"cannot read {file}: No such file" in check_config("--config", file, status=2)
    assert f"{file} is not plain text" in fault_of(file, "loops = 2\n".encode("utf-16"))
    assert f"{file}: File too large" in fault_of(file, "\n" * (1 << 20))
    assert "no setting 'caf??[2J'\n" in fault_of(file, b"caf\xe9\x1b[2J = 1")


def test_a_start_fails_as_the_check_does(file):
    fault = fault_of(file, "loops = 0")
    assert (
        run(BUILD / "knnd", "--listen", "127.0.0.1:0", "--config", file, status=2).stderr == fault
    )


def test_an_unfit_certificate_or_key_names_its_line(file, secrets, tmp_path):
    ours, other, locked = secrets.server, secrets.authority.server(), tmp_path / "locked.key"
    openssl("pkey", "-in", ours.key, "-aes128", "-passout", "pass:word", "-out", locked)
    openssl("genpkey", "-algorithm", "ed25519", "-out", tmp_path / "unlike.key")
    good = {"tls-certificate": ours.certificate, "tls-key": ours.key}
    for name, path, line in [
        ("tls-certificate", ours.key, 1),
        ("tls-certificate", "missing", 1),
        ("tls-key", other.key, 2),
        ("tls-key", "unlike.key", 2),
        ("tls-key", locked, 2),
        ("tls-client-ca", ours.key, 3),
    ]:
        text = "".join(f"{key} = {value}\n" for key, value in (good | {name: path}).items())
        assert f"{file}:{line}: {name}: cannot use {tmp_path / path} " in fault_of(file, text)


# ---- Token files ----


def test_tokens_are_lines_however_they_were_saved(tmp_path):
    write_secret(tmp_path / "tokens", "\ufefffirst\r\n\r\n#struck\r\n  sec#ond; \t\rthird")
    with Daemon("--query-token-file", tmp_path / "tokens") as daemon:
        for token in ["first", "sec#ond;", "third"]:
            Client(daemon, token=token).close()
        for token in ["#struck", "struck", "sec"]:
            with refused("DENIED"):
                Client(daemon, token=token)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# none yet\n", "tokens has no token"),
        ("one\ns3cret # for the web\n", "tokens:2: a token is printable ASCII without spaces"),
        ("s3cr\u00e9t\n", "tokens:1: a token is printable ASCII"),
        ("one\n;s3cret\n", "tokens:2: a comment starts with '#'"),
        ("s3cret" * 200, "tokens:1: a token has at most"),
        (
            "".join(f"s3cret{nth}\n" for nth in range(64)),
            "tokens:64: there may be 64 tokens in all",
        ),
        ("s3cret-query\n", "tokens:1: an admin token must differ from every query token"),
    ],
    ids=["none", "spaces", "accent", "semicolon", "long", "many", "shared"],
)
def test_a_bad_token_is_named_by_its_line_and_never_shown(secrets, here, text, words):
    write_secret(here / "tokens", text)
    fault = check_config(*secrets.tokens[:2], "--admin-token-file", "tokens", status=2)
    assert f"--admin-token-file: {words}" in fault and "s3cr" not in fault


def test_a_secret_that_anyone_can_read_draws_a_warning(tmp_path):
    secrets = Secrets(tmp_path)
    for mode, warnings in [(0o640, 0), (0o644, 2)]:
        secrets.admin_file.chmod(mode)
        secrets.server.key.chmod(mode)
        assert check_config(*secrets.tokens, *secrets.tls).count("open to every user") == warnings
