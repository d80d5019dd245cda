"""The unit that an index's coordinates are in."""

import pytest

from wire import RefusedError


def refusal(load, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        load(*arguments, **options)
    return caught.value


# ---- Units ----


def test_a_coordinate_unit_is_kept_and_is_no_part_of_the_generation(client):
    plain = client.load("unit", [[1, 2, 3]])
    assert plain.coordinate_unit == ""
    for unit in ("km", "µ" * 31 + "m"):
        assert client.load("unit", [[1, 2, 3]], coordinate_unit=unit).generation == plain.generation
        assert client.call(info={"name": "unit"}).index.coordinate_unit == unit


@pytest.mark.parametrize(
    ("unit", "options", "code", "cause"),
    [
        ("µ" * 32, {}, "LIMIT", "longer than 63 bytes"),
        ("k\nm", {}, "INVALID", "control characters"),
        ("rad", {"metric": "METRIC_SPHERE"}, "INVALID", "takes degrees"),
        ("km", {"metric": "METRIC_MATCH", "dtype": "DTYPE_I64"}, "INVALID", "the match metric"),
    ],
)
def test_a_bad_coordinate_unit_is_refused(client, unit, options, code, cause):
    error = refusal(client.load, "unit", [[1, 2]], coordinate_unit=unit, **options)
    assert error.code == code and "coordinate unit" in error.message and cause in error.message
