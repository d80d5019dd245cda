"""soak.py, for a few seconds."""

import json
import sys

import pytest

from programs import SOURCE, run

pytestmark = pytest.mark.long


def test_a_short_soak():
    soak = SOURCE / "tests/system/support/soak.py"
    command = sys.executable, soak, "--seconds", 8, "--connections", 100
    figures = json.loads(run(*command).stdout)
    assert figures["requests"] > 50
    assert figures["disconnects"] and figures["bad_frames"] and figures["replacements"]
