"""The built programs, run as a user runs them."""

import atexit
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("KNND_BUILD", SOURCE / "build")).resolve()
SANITIZE = os.environ.get("KNND_TEST_SANITIZE", "none")
# Only a hang takes this long. No test measures speed.
DEADLINE = 600
LOOPS = 3
PF_EXITING = 4  # among the flags in /proc/PID/stat


def fresh_state():
    """An environment in which a daemon finds no stored index, and leaves none in the real home."""
    folder = Path(tempfile.gettempdir(), f"knnd-state-{uuid.uuid4().hex}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return {"XDG_STATE_HOME": str(folder)}


os.environ.update(fresh_state())  # for a daemon that is started in any other way


def eventually(condition):
    """Wait for the condition to hold, and return its value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < DEADLINE, "it never happened"
        time.sleep(min(0.002 + waited / 20, 0.025))  # asking takes time from what is awaited
    return value


def run(*command, status=0, stdin=b"", env=None, **options):
    """Run to the end, check the exit status, and return with both outputs as text."""
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        timeout=DEADLINE,
        env={**os.environ, **fresh_state(), **(env or {})},
        check=False,
        **options,
    )
    done.raw = done.stdout
    done.stdout, done.stderr = done.raw.decode(errors="replace"), done.stderr.decode()
    assert done.returncode in (status if isinstance(status, tuple) else [status]), done.stderr
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def knn(*arguments, **options):
    return run(BUILD / "knn", *arguments, **options)


def rows_of(csv):
    """The (query, rank, id, distance) of each line of knn's results."""
    header, *lines = csv.splitlines()
    assert header == "query,rank,id,distance"
    cells = (line.split(",") for line in lines)
    return [(int(query), int(rank), int(id), float(far)) for query, rank, id, far in cells]


def options_in_help(program):
    usage = run(BUILD / program, "--help").stdout
    return set(re.findall(r"(?<![\w-])(--[a-z][a-z-]*|-[a-z]\b)", usage))


def check_config(*options, **expected):
    """What knnd --check-config writes to its log."""
    return run(BUILD / "knnd", "--check-config", *options, **expected).stderr


def default_of(setting):
    """In seconds, by the manual."""
    manual = (SOURCE / "docs/configuration.md").read_text()
    return int(re.search(rf"`{setting} SECONDS` \| ([\d,]+) ", manual)[1].replace(",", ""))


class Daemon:
    """A knnd on a free port, with several loops. It must survive the test, then stop cleanly.

    With `bare`, it gets only the options given. Without `wait`, it may not be listening yet.
    Its default data folder is its own, unless `env` has an XDG_STATE_HOME. `under` is a command
    that ends by becoming the daemon, such as unshare.
    """

    def __init__(self, *options, env=None, bare=False, wait=True, under=(), **popen):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (__exit__ closes it)
        usual = [] if bare else ["--listen", "127.0.0.1:0", "--loops", str(LOOPS)]
        self.status = 0
        self.process = subprocess.Popen(
            [*under, BUILD / "knnd", *usual, *map(str, options)],
            stderr=self._log,
            env={**os.environ, **fresh_state(), **(env or {})},
            **popen,
        )
        try:
            if wait:
                self.await_log("listening on")
        except BaseException:
            self.process.kill()  # __exit__ will not run
            raise

    @property
    def log(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode()

    @property
    def address(self):
        return self.log.split("listening on ")[1].split()[0]

    @property
    def http_address(self):
        return re.search("http://(.*)/", self.log)[1]

    def await_log(self, text):
        eventually(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log

    def reload(self):
        """Send SIGHUP, and return what it logs."""
        before = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: re.search("reloaded the|kept the old", self.log[before:]))
        return self.log[before:]

    def kill(self):
        self.status = -signal.SIGKILL
        self.process.kill()
        self.process.wait()

    def get(self, path, method="GET"):
        """The status and body from its --http port."""
        server = HTTPConnection(self.http_address, timeout=DEADLINE)
        with closing(server):
            server.request(method, path)
            response = server.getresponse()
            return response.status, response.read().decode()

    def metrics(self):
        """Each sample by its name and labels, as they are written after "knnd_"."""
        samples = re.findall(r"^knnd_(.*) (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        return {name: float(value) for name, value in samples}

    def by_device(self, metric):
        return [value for name, value in self.metrics().items() if name.startswith(metric + "{")]

    def knn(self, *arguments, **options):
        return knn("--server", self.address, *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.knn(*arguments, "--json").stdout)

    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def sockets(self):
        count = 0
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                count += os.readlink(descriptor).startswith("socket:")
        return count

    def sockets_by_loop(self):
        """How many sockets each epoll watches, for those with any."""
        folder = Path(f"/proc/{self.process.pid}")
        counts = []
        for info in (folder / "fdinfo").iterdir():
            with suppress(FileNotFoundError):
                watched = re.findall(r"^tfd: *(\d+)", info.read_text(), re.MULTILINE)
                counts.append(sum((folder / "fd" / fd).is_socket() for fd in watched))
        return sorted(filter(None, counts))

    def thread_states(self):
        """A letter for each thread. One that was joined can linger in /proc, and is left out."""
        states = []
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                fields = (thread / "stat").read_text().rpartition(")")[2].split()
                if not int(fields[6]) & PF_EXITING:
                    states.append(fields[0])
        return states

    def is_asleep(self):
        return set(self.thread_states()) == {"S"}

    def activity(self):
        """The state of each loop and device worker, and how often it has left a core."""
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        ours = [each for each in threads if (each / "comm").read_text().startswith("knnd-")]
        assert ours
        return [
            re.findall(r"^(?:State|\w+_ctxt_switches):\s*(\w+)", text, re.MULTILINE)
            for text in ((each / "status").read_text() for each in ours)
        ]

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(DEADLINE) == self.status, self.log
            assert "Sanitizer" not in self.log and "runtime error" not in self.log, self.log
        finally:
            self.process.kill()
            self._log.close()


@contextmanager
def paused(daemon):
    """Stops the daemon, as a cgroup freezer would: it handles no SIGCONT, so cannot tell."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def pause(daemon, seconds):
    with paused(daemon):
        time.sleep(seconds)
