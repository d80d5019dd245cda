import json
import sys

from programs import SOURCE, run


def test_a_short_soak():
    command = sys.executable, SOURCE / "tests/system/soak.py", "--seconds", 8, "--connections", 100
    figures = json.loads(run(*command).stdout)
    assert figures["requests"] > 50
    assert figures["disconnects"] and figures["bad_frames"] and figures["replacements"]
