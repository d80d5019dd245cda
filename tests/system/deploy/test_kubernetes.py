"""deploy/kubernetes.yaml, as far as it can be tried without a cluster."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from programs import (
    DEADLINE,
    SOURCE,
    Daemon,
    check_config,
    default_of,
    eventually,
    knn,
    rows_of,
    run,
)

pytestmark = pytest.mark.unsanitized

MANIFEST = (SOURCE / "deploy/kubernetes.yaml").read_text()
IMAGE = (SOURCE / "deploy/Containerfile").read_text()
IMAGE_ENV = dict(word.split("=") for word in " ".join(re.findall("\nENV (.*)", IMAGE)).split())
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each["spec"] for each in yaml.safe_load_all(MANIFEST)
}
SET = OBJECTS["StatefulSet", "knnd"]
POD = SET["template"]["spec"]
(CONTAINER,) = POD["containers"]
SETTINGS = dict(each.removeprefix("--").split("=") for each in CONTAINER["args"])
PORTS = {each["name"]: each["containerPort"] for each in CONTAINER["ports"]}
MOUNTS = {each["name"]: each["mountPath"] for each in CONTAINER["volumeMounts"]}
PROBES = [CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]


def test_its_names_and_ports_fit_together():
    labels = SET["template"]["metadata"]["labels"]
    for (kind, _), spec in OBJECTS.items():
        assert spec["selector"] == (labels if kind == "Service" else {"matchLabels": labels})
        assert all(PORTS[port["targetPort"]] == port["port"] for port in spec.get("ports", []))
    assert OBJECTS["Service", SET["serviceName"]]["clusterIP"] == "None"
    assert SETTINGS["listen"] == f"0.0.0.0:{PORTS['knnd']}"
    assert {SETTINGS["http"]} == {f"0.0.0.0:{PORTS[probe['port']]}" for probe in PROBES}
    claims = {each["metadata"]["name"] for each in SET["volumeClaimTemplates"]}
    assert set(MOUNTS) == claims | {each["name"] for each in POD["volumes"]}
    assert any(SETTINGS["data-dir"].startswith(f"{MOUNTS[claim]}/") for claim in claims)


def test_it_takes_a_gpu_and_gives_a_drain_its_time():
    assert (CONTAINER["resources"]["limits"]["nvidia.com/gpu"], SETTINGS["device"]) == (1, "gpu")
    _, pause = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    needed = int(pause) + default_of("drain-timeout") + default_of("device-timeout")
    assert POD["terminationGracePeriodSeconds"] > needed


def test_it_agrees_with_the_image_and_with_haproxy():
    user = POD["securityContext"]
    assert f"\nUSER {user['runAsUser']}:{user['runAsGroup']}\n" in IMAGE
    check = f"httpchk GET {CONTAINER['readinessProbe']['httpGet']['path']}\n"
    assert check in (SOURCE / "deploy/haproxy.cfg").read_text()


def test_the_driver_is_found_on_gke_and_by_the_manual_s_command_on_k3s():
    env = IMAGE_ENV | {each["name"]: each["value"] for each in CONTAINER["env"]}
    assert "/usr/local/nvidia/lib64" in env["LD_LIBRARY_PATH"].split(":")
    manual = (SOURCE / "docs/replicas.md").read_text()
    command = re.search(r"^(sed .*) \| kubectl apply -f -$", manual, re.M)[1]
    *_, edited = yaml.safe_load_all(run("sh", "-c", command, cwd=SOURCE).stdout)
    assert "runtimeClassName" not in POD
    assert edited["spec"]["template"]["spec"] == POD | {"runtimeClassName": "nvidia"}


def test_the_image_keeps_indexes_in_a_volume_that_its_user_owns(here):
    user, volume = re.search(r"\nUSER (\d+)", IMAGE)[1], re.search(r"\nVOLUME (.*)", IMAGE)[1]
    owned = re.search(rf"\nRUN install -d -o {user} (.*)", IMAGE)[1].split()
    assert volume in owned and IMAGE_ENV["XDG_CACHE_HOME"] in owned
    env = {"XDG_STATE_HOME": f"{here}{IMAGE_ENV['XDG_STATE_HOME']}"}
    with Daemon("--listen", "unix:socket", bare=True, env=env) as daemon:
        assert f"keeping indexes in {here}{volume}/" in daemon.log


@pytest.fixture
def root(here):
    """The pod's files, with the Secret that the manual's commands make."""
    manual = (SOURCE / "docs/replicas.md").read_text()
    script, name, files = re.search(
        r"^(openssl req.*?)^kubectl create secret generic (\S+)(.*?)^kubectl", manual, re.S | re.M
    ).groups()
    run("sh", "-ec", script)
    for path in MOUNTS.values():
        (here / path[1:]).mkdir(parents=True)
    (volume,) = (each for each in POD["volumes"] if "secret" in each)
    assert volume["secret"]["secretName"] == name
    for file in re.findall(r"--from-file=(\S+)", files):
        mounted = here / MOUNTS[volume["name"]][1:] / file
        mounted.write_bytes((here / file).read_bytes())
        mounted.chmod(volume["secret"]["defaultMode"])
    return here


def test_the_daemon_serves_with_its_arguments(root, device):
    arguments = [each.replace("=/", f"={root}/") for each in CONTAINER["args"]]
    assert check_config(*arguments) == ""  # which would refuse those addresses, if unguarded

    local = [re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", each) for each in arguments]
    local[local.index("--device=gpu")] = "--device=auto"
    access = ["--tls-ca", "server.pem", "--tls-name", "knnd", "--token-file"]

    with Daemon(*local, bare=True) as pod:
        assert [pod.get(probe["path"])[0] for probe in PROBES] == [200, 200, 200]
        pod.knn(*access, "query.token", "load", "scan", "-", stdin=b"0,0\n", status=1)
        pod.knn(*access, "admin.token", "load", "scan", "-", stdin=b"0,0\n3,4\n")

    # Its next life has the index. While that stops, it is unready and must be left alive.
    with Daemon(*local, bare=True, env=device.env) as pod, ThreadPoolExecutor() as pool:
        line = ["--server", pod.address, *access, "query.token", "query", "scan", "--self", "-k", 1]
        with device.holding():
            asked = pool.submit(knn, *line)
            eventually(lambda: pod.metrics()["open_requests"] > 0)
            pod.process.terminate()
            pod.await_log("stopping on")
            assert [pod.get(probe["path"])[0] for probe in PROBES] == [200, 503, 200]
        assert rows_of(asked.result(DEADLINE).stdout) == [(0, 0, 1, 5), (1, 0, 0, 5)]
