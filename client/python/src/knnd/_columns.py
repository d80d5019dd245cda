"""Columns are matched by position. These catch names that show the positions to be a slip."""

import re

from ._errors import InvalidError

Names = tuple[str, ...]

# Of two names in lower case, with a comma between them.
LATITUDE_FIRST = re.compile(
    r".*lat.*,.*(lon|lng).*"
    r"|(.*[^a-z])?de.*,(.*[^a-z])?(ra|right|alpha).*"
    r"|y,x|b,l"
)


def _folded(names: Names) -> list[str]:
    return [name.strip().lower() for name in names]


def check_order(given: Names, wanted: Names) -> None:
    """The names may differ, but must not be the same ones in another order."""
    for ours, theirs in ((given, wanted), (_folded(given), _folded(wanted))):
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise InvalidError(f"the columns are {given}, but must stand in the order {wanted}")


def check_sphere(given: Names) -> None:
    """The server can tell a swap only by a longitude beyond ±90."""
    if len(given) == 2 and LATITUDE_FIRST.fullmatch(",".join(_folded(given))):
        raise InvalidError(f"the columns are {given}, but a sphere takes longitude first")
