"""The package as users get it, and what its page tells them to run."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import knnd
from programs import BUILD, SOURCE, run

pytestmark = pytest.mark.long

PAGE = (SOURCE / "docs/python.md").read_text()
RECIPE = SOURCE / "client/python/examples/redshifts.py"
SDSS = Path(os.environ.get("KNND_TEST_DATA", "/nonexistent"), "formats/sdss_galaxy_colors.npy")
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


@pytest.fixture
def checkout(tmp_path):
    """A copy, because building leaves files in it."""
    generated = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    shutil.copytree(SOURCE / "client/python", tmp_path / "knnd/client/python", ignore=generated)
    return tmp_path / "knnd"


def assert_installs(requirement, site):
    run(*PIP, "install", *OFFLINE, "--target", site, requirement)
    script = f"""if True:
        import sys, knnd
        assert knnd.__file__ == {str(site / "knnd/__init__.py")!r}
        assert not {{"dask", "scipy", "sklearn", "pandas", "google.protobuf"}} & sys.modules.keys()
        with knnd.private_daemon(program={str(BUILD / "knnd")!r}) as client:
            print(*knnd.KDTree([(0, 0), (3, 4)], server=client).query((3, 5)))
    """
    assert run(sys.executable, "-c", script, env={"PYTHONPATH": str(site)}).stdout == "1.0 1\n"
    assert (site / "knnd/py.typed").exists() and (site / "knnd/dask/__init__.py").exists()
    metadata = (site / f"knnd-{knnd.__version__}.dist-info/METADATA").read_text()
    assert re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata, re.MULTILINE) == ["numpy"]


def test_the_version_is_the_projects():
    assert f"  version: '{knnd.__version__}'," in (SOURCE / "meson.build").read_text()


def test_installing_a_wheel(checkout, tmp_path):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout / "client/python")
    assert_installs(tmp_path / f"knnd-{knnd.__version__}-py3-none-any.whl", tmp_path / "site")


def test_installing_from_git(checkout, tmp_path):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *words)
    assert_installs(f"git+{checkout.as_uri()}#subdirectory=client/python", tmp_path / "site")


def test_the_pages_examples_run_in_turn(tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
    assert len(blocks) >= 6
    path = f"{BUILD}:{os.environ['PATH']}"
    run(sys.executable, "-c", "\n".join(blocks), env={"PATH": path}, cwd=tmp_path)


def test_the_page_names_all_that_is_public():
    methods = [name for name in vars(knnd.Client) if not name.startswith("_")]
    assert [name for name in [*knnd.__all__, *methods] if not re.search(rf"\b{name}\b", PAGE)] == []


def test_the_recipe_learns_a_made_up_sky(tmp_path, random):
    sky = np.zeros(3000, [*((name, "f8") for name in [*"ugriz", "redshift"]), ("spec_class", "S6")])
    sky["redshift"], brightness = random.uniform(0, 0.4, 3000), random.uniform(15, 20, 3000)
    for nth, band in enumerate("ugriz"):
        sky[band] = brightness + np.sin(nth + 5 * sky["redshift"]) + random.normal(0, 0.01, 3000)
    sky["spec_class"][:2500] = "GALAXY"
    np.save(tmp_path / "sky.npy", sky)
    said = run(sys.executable, RECIPE, tmp_path / "sky.npy", tmp_path / "plot.png").stdout
    error, guess = map(float, re.findall(r"0\.\d+", said))
    assert said.startswith("2,500 galaxies") and 0 < error < guess / 20
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

    np.save(tmp_path / "bare.npy", np.zeros((20, 5)))
    assert "lacks" in run(sys.executable, RECIPE, tmp_path / "bare.npy", "x.png", status=2).stderr


@pytest.mark.skipif(not SDSS.exists(), reason=f"KNND_TEST_DATA has no formats/{SDSS.name}")
def test_the_recipe_gives_the_pages_figures(tmp_path):
    assert run(sys.executable, RECIPE, SDSS, tmp_path / "plot.png").stdout in PAGE


@pytest.mark.parametrize("server", ["--device=auto", "--replay"])
def test_the_benchmark_reports_each_client(server):
    small = ["--workload", "uniform3", "--scale", 0.001, "--seconds", 0.05, "--turns", 1]
    script = SOURCE / "tests/bench/python_client.py"
    said = run(sys.executable, script, BUILD, server, *small, "--try", "rows=999").stdout
    clients = re.findall(r"^\| ([^|]+) \| \d", said, re.MULTILINE)
    assert clients == ["C", "Python", "Python reuse=1", "Python rows=999"]
