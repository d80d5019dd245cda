"""The packages and units as an administrator uses them, under a real systemd: see container.py."""

import shutil

import pytest

import container
import host
from credentials import Authority
from programs import BUILD, eventually, rows_of, run

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="needs a build folder"),
    pytest.mark.unsanitized,
]

INSTALL = "dpkg --install /mnt/*.deb"
NOBODY = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
ADMIT = "usermod -aG knnd-users nobody"


@pytest.fixture
def shared(tmp_path):
    """What the system has as /mnt."""
    tmp_path.chmod(0o755)
    return tmp_path


@pytest.fixture
def system(shared):
    host.require("systemd-nspawn", "nsenter", "setpriv", "unshare")
    host.require_file("/etc/OpenCL/vendors/pocl.icd")
    if not container.is_possible():
        pytest.skip("needs root, with the right to make namespaces and control groups")
    with container.Container(shared) as booted:
        # In the overlay: a host that has knnd installed must not lend its settings or indexes.
        booted.run("rm -rf /etc/knnd /usr/local/etc/knnd /var/lib/knnd /usr/local/bin/knn*")
        yield booted
        print(booted.run("journalctl --unit=knnd*").stdout)  # pytest shows it after a failure


@pytest.fixture
def installed(system, shared, tmp_path_factory):
    for package in host.packages(tmp_path_factory).values():
        shutil.copy(package, shared)
    system.run(INSTALL)
    assert state(system) == "active"
    return system


def state(system, key="ActiveState", unit="knnd.service"):
    return system.run(f"systemctl show --value --property={key} {unit}").stdout.strip()


def configure(system, *lines):
    system.run("cat >>/etc/knnd/knnd.conf", stdin="".join(f"{line}\n" for line in lines).encode())


def ask(system):
    found = system.run(f"{NOBODY} knn query corners - -k 2", stdin=b"3,0\n")
    assert rows_of(found.stdout) == [(0, 0, 0, 3), (0, 1, 1, 4)]


def test_a_user_gets_in_as_the_refusal_says(installed):
    assert f"`sudo {ADMIT}`" in installed.run(f"{NOBODY} knn list", status=1).stderr
    installed.run(f"{ADMIT} && {NOBODY} knn list")

    # Where the kernel cannot be asked, not even root gets in by TCP.
    configure(installed, "listen = 127.0.0.1:7411", "listen = unix:/run/knnd/socket")
    without_netlink = b"[Service]\nRestrictAddressFamilies=~AF_NETLINK\n"
    folder = "/etc/systemd/system/knnd.service.d"
    installed.run(f"mkdir {folder} && cat >{folder}/test.conf", stdin=without_netlink)
    installed.run("systemctl daemon-reload && systemctl restart knnd")
    assert "the kernel does not say" in installed.run("knn list", status=1).stderr
    installed.run(f"{NOBODY} knn --server unix:/run/knnd/socket list")


def test_an_index_outlives_an_upgrade_and_a_purge(installed):
    installed.run(ADMIT)
    installed.run(f"{NOBODY} knn load corners -", stdin=b"0,0\n3,4\n9,9\n")
    ask(installed)
    installed.run(f"{NOBODY} ls /var/lib/knnd", status=2)

    first = state(installed, "MainPID")
    configure(installed, "; ours")
    installed.run(INSTALL)
    assert state(installed, "MainPID") not in (first, "0")
    installed.run("grep ours /etc/knnd/knnd.conf")
    ask(installed)

    assert "keeping /var/lib/knnd" in installed.run("dpkg --purge knnd").stdout
    assert state(installed) == "inactive"
    assert installed.run("find /etc /var/cache /run -name 'knnd*'").stdout == ""
    installed.run(INSTALL)
    ask(installed)


def test_the_daemon_is_confined_watched_and_restarted(installed):
    pid = state(installed, "MainPID")
    status = installed.run(f"cat /proc/{pid}/status").stdout
    user = installed.run("id -u knnd").stdout.strip()
    for line in (f"Uid:\t{user}\t", "Seccomp:\t2", "NoNewPrivs:\t1", f"CapBnd:\t{0:016}"):
        assert line in status
    inside = f"nsenter --target {pid} --mount --root"
    assert "Read-only" in installed.run(f"{inside} touch /etc/knnd/new", status=1).stderr
    installed.run(f"{inside} touch /tmp/new /dev/shm/new && ! ls /tmp/new && ! ls /dev/shm/new")

    heard = state(installed, "WatchdogTimestampMonotonic")
    eventually(lambda: state(installed, "WatchdogTimestampMonotonic") != heard)
    assert state(installed, "MainPID") == pid

    installed.run("systemctl kill --signal=ABRT knnd")  # as the watchdog would
    eventually(lambda: state(installed, "NRestarts") == "1" and state(installed) == "active")
    installed.run("runuser -u knnd -- knnd --list-devices")
    installed.run("knn stats && systemctl stop knnd")
    assert state(installed, "Result") == "success"


def test_a_reload_takes_good_settings_and_reports_bad_ones(installed, shared):
    authority = Authority(shared)
    server = authority.server()
    (shared / "admin.token").write_text("a-token-for-this-test-alone\n")
    secrets = " ".join([server.certificate.name, server.key.name, "admin.token"])
    installed.run(f"cd /mnt && install -m 640 -g knnd {secrets} /etc/knnd/")
    tls = [f"tls-certificate = {server.certificate.name}", f"tls-key = {server.key.name}"]
    configure(installed, *tls, "admin-token-file = admin.token")

    pid = state(installed, "MainPID")
    installed.run("systemctl reload knnd")
    eventually(lambda: "reloaded the" in installed.run("journalctl --unit=knnd").stdout)
    client = f"knn --tls-ca /mnt/{authority.certificate.name}"
    installed.run(f"{client} stats", status=1)

    configure(installed, "max-indexes = many")
    installed.run("systemctl reload knnd", status=1)
    eventually(lambda: "kept the old" in installed.run("journalctl --unit=knnd").stdout)
    installed.run(f"{client} --token-file /mnt/admin.token stats")
    assert state(installed, "MainPID") == pid

    installed.run("systemctl restart knnd", status=1)
    assert (state(installed), state(installed, "ExecMainStatus")) == ("failed", "2")


def test_the_socket_starts_the_daemon_and_goes_with_the_package(installed):
    configure(installed, "listen = unix:/run/knnd/socket")
    installed.run("systemctl disable --now knnd && systemctl enable --now knnd.socket")
    assert state(installed) == "inactive"
    clients = [f"{NOBODY} knn stats", f"{NOBODY} knn --server unix:/run/knnd/socket stats"]
    for client in clients:
        assert ADMIT in installed.run(client, status=1).stderr
    installed.run(" && ".join([ADMIT, *clients]))

    opened = state(installed, "InvocationID", "knnd.socket")
    installed.run(INSTALL)
    assert state(installed, "InvocationID", "knnd.socket") == opened
    installed.run("knn --retry-time 0 stats")

    installed.run("dpkg --purge knnd")
    assert "refused" in installed.run("knn --retry-time 0 stats", status=1).stderr
    assert installed.run("find /etc -name 'knnd*'").stdout == ""


def test_the_service_starts_after_meson_install(system, shared):
    host.require("meson")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", shared / "staged")
    system.run("cp -r /mnt/staged/* /")
    system.run("ldconfig && systemd-sysusers && systemctl daemon-reload")
    system.run("systemctl enable --now knnd && knn stats")
    system.run(f"{ADMIT} && {NOBODY} knn stats")
