"""The rule that chooses a table's coordinates. client/formats applies the same rule to files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from .._errors import InvalidError
from . import parse
from .columns import Candidate, Column, Component, Source, missing
from .parse import ANGLES, AXES, FRAMES, LATITUDE, LONGITUDE

MIN_NUMBERED_COLUMNS = 16
CHOOSE = "choose with columns=[...]"
PASS_ARRAY = "pass the coordinates as a plain array, in the index's order"

_NUMBERED = re.compile(r"(.*)\[\d+\]|(.*?)\d+", re.S)
_COMPONENT = re.compile(r"(.*)(?:\[\d+\]|\.[xyz])", re.S)
_EQUIVALENT_ROLES = {LONGITUDE: "x", LATITUDE: "y", "x": LONGITUDE, "y": LATITUDE}


class Choice(NamedTuple):
    columns: list[Column]
    is_ordered: bool = True  # on a sphere, whether the first is known to be the longitude


class Vector(NamedTuple):
    title: str
    columns: list[Column]

    @property
    def is_preferred(self) -> bool:
        return parse.column_name(self.title).has("position", "preferred")


def titles_of(columns: Iterable[Column]) -> tuple[str, ...]:
    return tuple(column.title for column in columns)


def listing(titles: Iterable[str]) -> str:
    titles = list(titles)
    return ", ".join(map(repr, titles[:8])) + (", ..." if len(titles) > 8 else "")


def expanded(columns: Iterable[Column], is_sphere: bool = False) -> list[Column]:
    """Replaces each vector by its components. On a sphere, a point's height is left out."""
    found: list[Column] = []
    for column in columns:
        found += column.parts[: 2 if is_sphere and column.is_point else None] or [column]
    return found


def _folded(title: str) -> str:
    return unicodedata.normalize("NFC", title).strip().lower()


def _parts(column: Column, titles: Sequence[str]) -> list[Column]:
    """A column's components. If its vectors are all missing, it has those that `titles` name."""
    if not column.is_empty:
        return column.parts
    asked = (it for it in map(_COMPONENT.fullmatch, titles) if it and it[1] == column.title)
    return [missing(it[0], len(column.array.values)) for it in asked]


def find_columns(titles: Sequence[str], columns: list[Column]) -> list[Column | None]:
    """The one column of each name, or None. An exact match comes before one that ignores case."""
    if tuple(titles) == titles_of(columns):
        return list(columns)
    if not set(titles) <= set(titles_of(columns)):
        columns = columns + [part for column in columns for part in _parts(column, titles)]
    exact: dict[str, list[Column]] = {}
    folded: dict[str, list[Column]] = {}
    for column in columns:
        exact.setdefault(column.title, []).append(column)
        folded.setdefault(_folded(column.title), []).append(column)
    found = (exact.get(title) or folded.get(_folded(title), []) for title in titles)
    return [each[0] if len(each) == 1 else None for each in found]


def all_found(found: list[Column | None]) -> list[Column] | None:
    """The columns, if every one was found and none twice; and otherwise None."""
    columns = [column for column in found if column is not None]
    return columns if columns and len(set(columns)) == len(found) else None


def pick_columns(source: Source, titles: Sequence[str], is_sphere: bool = False) -> Choice | None:
    """The columns of those names; or None if the names rename all the columns, in order."""
    found: list[Column | None] = []
    if source.is_named:
        for title, column in zip(titles, find_columns(titles, source.columns), strict=True):
            found += source.sky_coords.get(title, [column])
    if chosen := all_found(found):
        is_vector = len(chosen) == 1 and len(chosen[0].parts) == 2 and not chosen[0].is_point
        return Choice(expanded(chosen, is_sphere), is_ordered=not (is_sphere and is_vector))
    taken = expanded(source.columns)
    if len(titles) == len(taken):
        check_order(titles_of(taken), titles)
        return None
    if not source.is_named:
        raise InvalidError(f"there are {len(taken)} columns, but {len(titles)} names")
    if None not in found:
        raise InvalidError("the columns name one twice")
    absent = next(
        it
        for it in titles
        if not (it in source.sky_coords or find_columns([it], source.columns)[0])
    )
    raise InvalidError(
        f"the table has no one column {absent!r}, but {listing(titles_of(source.columns))}"
    )


def check_order(taken: Sequence[str], wanted: Sequence[str]) -> None:
    """Refuses a column that is taken by position but has the name of another of the index's."""
    places = {_folded(title): nth for nth, title in enumerate(wanted)}
    for title, its in zip(taken, wanted, strict=False):
        if _folded(title) != _folded(its) and _folded(title) in places:
            raise _misplaced(title, wanted)


def _misplaced(title: str, wanted: Sequence[str]) -> InvalidError:
    return InvalidError(
        f"column {title!r} is not in its place among the index's, {listing(wanted)}; {PASS_ARRAY}"
    )


class Rule:
    """Chooses the coordinates of one table. `advice` ends its errors, and says what to do."""

    def __init__(self, source: Source, metric: str, advice: str) -> None:
        self._columns, self._index = source.columns, source.index
        self._metric, self._advice = metric, advice
        self._is_sphere = metric == "sphere"

    def _error(self, cause: str) -> InvalidError:
        return InvalidError(f"{cause}; {self._advice}")

    def _ambiguity_error(self, titles: Iterable[str], role: str = "position") -> InvalidError:
        return self._error(f"any of the columns {listing(titles)} may be the {role}")

    @cached_property
    def _candidates(self) -> dict[Column, Candidate]:
        return {
            each: candidate
            for each in self._columns
            if (candidate := each.candidate(self._is_sphere))
        }

    def _with_role(self, role: str, frame: str | None = None) -> list[Column]:
        """The columns that fit the role best."""
        ranks = {
            column: candidate.rank
            for column, candidate in self._candidates.items()
            if candidate.role == role and frame in (None, candidate.frame)
        }
        best = min(ranks.values(), default=None)
        return [column for column, rank in ranks.items() if rank == best]

    def _one(self, role: str, frame: str | None = None) -> Column | None:
        found = self._with_role(role, frame)
        if len(found) > 1:
            raise self._ambiguity_error(titles_of(found), role)
        return found[0] if found else None

    def _each(self, roles: Iterable[str], frame: str | None = None) -> list[Column]:
        return [column for role in roles if (column := self._one(role, frame))]

    def _frame(self, first: str = FRAMES[0]) -> str | None:
        """The first frame that has both a longitude and a latitude."""
        frames = (first, *FRAMES)
        return next(
            (it for it in frames if all(self._with_role(role, it) for role in ANGLES)), None
        )

    def require_no_angles(self) -> None:
        points = [column.parts for column in self._columns if column.is_geographic]
        if (frame := self._frame()) or points:
            pair = [self._with_role(role, frame)[0] for role in ANGLES] if frame else points[0]
            longitude, latitude = titles_of(pair[:2])
            raise InvalidError(
                f"{longitude!r} and {latitude!r} are a longitude and a latitude; give "
                "metric='sphere', or metric='euclidean' to take the coordinates as flat"
            )

    def is_latitude_first(self) -> bool:
        """Whether two columns that were chosen for a sphere are in the wrong order."""
        if not self._is_sphere or len(self._columns) != 2:
            return False
        first, second = (
            candidate and candidate.role for candidate in map(self._candidates.get, self._columns)
        )
        return first != second and (first in (LATITUDE, "y") or second in (LONGITUDE, "x"))

    def position(self, frame: str = FRAMES[0]) -> Choice:
        choice = self._on_sphere(frame) if self._is_sphere else Choice(self._flat(frame))
        self._refuse_split_angles(choice.columns)
        return choice

    def _flat(self, frame: str) -> list[Column]:
        vectors = list(self._vectors())
        preferred = [each for each in vectors if each.is_preferred]
        if vectors and self._metric in ("cosine", "dot"):
            return self._only(vectors).columns
        if self._has_axes or self._points:
            if preferred:
                rivals = titles_of(self._with_role("x") if self._has_axes else self._points)
                raise self._ambiguity_error([*rivals, preferred[0].title])
            return self._axes() if self._has_axes else self._point()
        if vectors:
            vector = self._only(vectors)
            # A pair such as a picture's size is no position among as many other numbers.
            own = set(vector.columns)
            others = [each for each in self._numbers if each not in own]
            if not preferred and len(vector.columns) < 2 * len(others):
                raise self._ambiguity_error([vector.title, *titles_of(others)])
            return vector.columns
        if found := self._frame(frame):
            return sorted(self._each(ANGLES, found), key=self._columns.index)
        return self._remaining_numbers()

    def _on_sphere(self, frame: str) -> Choice:
        if found := self._frame(frame):
            return Choice(self._each(ANGLES, found))
        if self._has_axes:
            if any(not (it.name.is_qualified or it.is_empty) for it in self._with_role("z")):
                raise self._error("x, y and z are not a longitude and a latitude")
            return Choice(self._each("xy"))
        if self._points:
            return Choice(self._point()[:2])
        if pairs := [each for each in self._vectors() if len(each.columns) == 2]:
            return Choice(self._only(pairs).columns, is_ordered=False)
        rest = [each for each in self._columns if any(it.is_sexagesimal for it in each.angles)]
        is_sexagesimal = len(rest) >= 2  # one alone is more likely a time
        rest = rest if is_sexagesimal else self._remaining_numbers()
        candidates = [None if it.name.is_vague else self._candidates.get(it) for it in rest]
        roles = [candidate and candidate.role for candidate in candidates]
        if is_sexagesimal and roles in ([LONGITUDE, None], [None, LATITUDE], [LONGITUDE, LATITUDE]):
            return Choice(rest)
        if roles != [None, None]:
            raise self._error(
                f"the columns {listing(titles_of(rest))} are not a longitude and a latitude"
            )
        return Choice(rest, is_ordered=False)

    def _refuse_split_angles(self, taken: list[Column]) -> None:
        """Refuses an angle whose minutes or hemisphere would be left in the next column."""
        for column, following in pairwise(self._columns):
            role = column.name.role_on(self._is_sphere)
            if role not in ANGLES or column not in taken or not column.is_numeric:
                continue
            has_minutes = following.name.role == role and column.is_integral
            if has_minutes or following.has_hemispheres(role):
                raise self._error(
                    f"column {column.title!r} seems to go on in {following.title!r}, so join them"
                    " in one, or take it as it is"
                )

    @property
    def _has_axes(self) -> bool:
        return all(map(self._with_role, "xy"))

    def _axes(self) -> list[Column]:
        """x, y and any z, in the table's order. Among other numbers, a height may not be the z."""
        axes = self._each("xy")
        if any(not each.is_empty for each in self._with_role("z")):
            axes += self._each("z")
        else:
            others = [each for each in self._numbers if each not in axes]
            heights = [each for each in others if each.name.is_height]
            if heights and len(others) > 1:
                raise self._error(f"column {heights[0].title!r} may be the z, or may not")
            axes += heights
        return sorted(axes, key=self._columns.index)

    @cached_property
    def _points(self) -> list[Column]:
        return [column for column in self._columns if column.is_point]

    def _point(self) -> list[Column]:
        return self._only([Vector(each.title, each.parts) for each in self._points]).columns

    def _vectors(self) -> Iterator[Vector]:
        """Yields each vector. Numbered columns go by name, so a bad one fails when it is read."""

        def stem_of(column: Column) -> tuple[str | None, str | None] | None:
            found = _NUMBERED.fullmatch(column.title)
            is_component = not (column.parts or column.name.is_identifier)
            return (found[1], found[2]) if found and is_component else None

        for stem, group in groupby(self._columns, stem_of):
            run = list(group)
            if stem is None:
                lists = (each for each in run if each.parts and not each.is_point)
                yield from (Vector(each.title, each.parts) for each in lists)
                continue
            minimum = MIN_NUMBERED_COLUMNS if stem[0] is None else 2
            if len(run) >= minimum and 2 * sum(each.is_numeric for each in run) > len(run):
                yield Vector(run[0].title, run)

    def _only(self, vectors: list[Vector]) -> Vector:
        best = [each for each in vectors if each.is_preferred] or vectors
        if len(best) > 1:
            raise self._ambiguity_error(each.title for each in best)
        return best[0]

    @cached_property
    def _non_identifiers(self) -> list[Column]:
        return [
            column
            for nth, column in enumerate(self._columns)
            if not column.name.is_identifier and (nth > 0 or column.title.strip())
        ]

    @cached_property
    def _numbers(self) -> list[Column]:
        return [
            it
            for it in self._non_identifiers
            if it.is_numeric and not it.is_boolean and not (it.name.is_serial and it.is_integral)
        ]

    def _remaining_numbers(self) -> list[Column]:
        for title in self._index:
            if parse.column_name(title).role_on(False) not in (None, "z"):
                raise InvalidError(
                    f"the frame's index {title!r} looks like a position; give its reset_index(), "
                    f"or {self._advice}"
                )
        for column in self._non_identifiers:
            if column.looks_like_position:
                raise self._error(
                    f"column {column.title!r} looks like a position, but cannot be read as one"
                )
            if not column.name.is_serial and (cell := column.number_as_text):
                raise self._error(
                    f"column {column.title!r} holds numbers as text, such as {cell!r:.40}"
                )
        if not self._numbers:
            raise self._error(
                f"none of the columns {listing(titles_of(self._columns))} holds numbers, "
                "other than identifiers"
            )
        return self._numbers

    def for_index(self, wanted: Sequence[str], dimensions: int) -> Choice:
        """The coordinates of queries, for an index with columns of those names, or of none."""
        found = find_columns(wanted, self._columns)
        found = [it or self._synonym(title) for it, title in zip(found, wanted, strict=True)]
        columns = all_found(found)
        if columns and not truncates_vector(columns):
            self._refuse_split_angles(columns)
            choice = Choice(expanded(columns))
        else:
            choice = self.position(parse.column_name(wanted[0]).frame if wanted else FRAMES[0])
        if len(choice.columns) != dimensions:
            raise self._error(
                f"the queries have {len(choice.columns)} dimensions, in the columns "
                f"{listing(titles_of(choice.columns))}, but the index has {dimensions}"
            )
        if not columns:
            self._check(choice.columns, wanted)
        return choice

    def _role_in_index(self, title: str) -> str | None:
        if title[-2:] in (".x", ".y", ".z"):
            return title[-1]
        return None if title.endswith("]") else parse.column_name(title).role_on(self._is_sphere)

    def _synonym(self, title: str) -> Column | None:
        role = self._role_in_index(title)
        if role is None or (self._is_sphere and role not in ANGLES):
            return None  # a sphere's own rule finds the longitude and latitude
        if self._with_role(role):
            return self._one(role, parse.column_name(title).frame if role in ANGLES else None)
        if self._is_sphere:
            return None
        if role in _EQUIVALENT_ROLES and (found := self._one(_EQUIVALENT_ROLES[role])):
            return found
        axis = _EQUIVALENT_ROLES[role] if role in ANGLES else role
        if len(self._points) == 1:
            return dict(zip(AXES, self._points[0].parts, strict=False)).get(axis)
        return None

    def _check(self, taken: list[Column], wanted: Sequence[str]) -> None:
        check_order(titles_of(taken), wanted)
        roles = [self._role_in_index(title) for title in wanted]
        candidates = [column.candidate(self._is_sphere) for column in taken]
        have_frames = all(candidates[:2]) and all(roles[:2])  # a lone `b` names none
        for column, candidate, title, role in zip(taken, candidates, wanted, roles, strict=False):
            if candidate is None or (column.name.is_vague and not have_frames):
                continue
            alike = {candidate.role, _EQUIVALENT_ROLES.get(candidate.role, candidate.role)}
            if role not in alike and alike & set(roles):
                raise _misplaced(column.title, wanted)
            is_framed = have_frames and candidate.role in ANGLES and role in ANGLES
            if is_framed and candidate.frame != parse.column_name(title).frame:
                raise InvalidError(
                    f"column {column.title!r} is of another frame than the index's {title!r}; "
                    "transform the queries"
                )


def truncates_vector(columns: list[Column]) -> bool:
    """Whether the columns only start a vector, which is not comparable to a shorter embedding."""
    first = columns[0]
    if not isinstance(first, Component) or not first.whole.title or first.whole.is_point:
        return False
    return len(columns) < len(first.whole.parts) and columns == first.whole.parts[: len(columns)]
