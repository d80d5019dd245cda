"""The rule that chooses a table's coordinates. client/cli/table has the same for files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from .._errors import InvalidError
from . import names
from .columns import Claim, Column, Part
from .names import ANGLES, AXES, FRAMES, LATITUDE, LONGITUDE

FEWEST_NUMBERED = 16
CHOOSE = "choose with columns=[...]"
PASS_ARRAY = "pass the coordinates as a plain array, in the index's order"

_NUMBERED = re.compile(r"(.*)\[\d+\]|(.*?)\d+", re.S)
_STAND_INS = {LONGITUDE: "x", LATITUDE: "y", "x": LONGITUDE, "y": LATITUDE}


class Choice(NamedTuple):
    columns: list[Column]
    is_ordered: bool = True  # on a sphere, whether the first is known to be the longitude


class Candidate(NamedTuple):
    title: str
    score: int
    columns: list[Column] | None  # or x, y and z, which are not settled unless they win
    is_point: bool = False


def titles_of(columns: Iterable[Column]) -> tuple[str, ...]:
    return tuple(column.title for column in columns)


def listing(titles: Iterable[str]) -> str:
    titles = list(titles)
    return ", ".join(map(repr, titles[:8])) + (", ..." if len(titles) > 8 else "")


def expanded(columns: Iterable[Column], is_sphere: bool = False) -> list[Column]:
    """With each vector's parts in its place. A sphere has no use for a point's height."""
    return [
        part
        for column in columns
        for part in (
            column.parts[: 2 if is_sphere and column.is_point else None]
            if column.parts
            else [column]
        )
    ]


def _folded(title: str) -> str:
    return unicodedata.normalize("NFC", title).strip().lower()


def look_up(titles: Sequence[str], columns: list[Column]) -> list[Column | None]:
    """The one column of each name, exactly or else in any case."""
    if tuple(titles) == titles_of(columns):
        return list(columns)
    if not set(titles) <= set(titles_of(columns)):
        columns = columns + [part for column in columns for part in column.parts]
    exact: dict[str, list[Column]] = {}
    folded: dict[str, list[Column]] = {}
    for column in columns:
        exact.setdefault(column.title, []).append(column)
        folded.setdefault(_folded(column.title), []).append(column)
    found = (exact.get(title) or folded.get(_folded(title), []) for title in titles)
    return [each[0] if len(each) == 1 else None for each in found]


def whole(found: list[Column | None]) -> list[Column] | None:
    """If each was found, and none twice."""
    columns = [column for column in found if column is not None]
    return columns if columns and len(set(columns)) == len(found) else None


def check_places(taken: Sequence[str], wanted: Sequence[str]) -> None:
    """Columns that are taken by position may have other names, but none of the index's."""
    places = {_folded(title): nth for nth, title in enumerate(wanted)}
    for title, its in zip(taken, wanted, strict=False):
        if _folded(title) != _folded(its) and _folded(title) in places:
            raise _misplaced(title, wanted)


def _misplaced(title: str, wanted: Sequence[str]) -> InvalidError:
    return InvalidError(
        f"column {title!r} is not in its place among the index's, {listing(wanted)}; {PASS_ARRAY}"
    )


class Rule:
    """For one table. `advice` says what settles a refusal."""

    def __init__(self, columns: list[Column], metric: str, advice: str) -> None:
        self._columns, self._metric, self._advice = columns, metric, advice
        self._is_sphere = metric == "sphere"

    def _refusal(self, cause: str) -> InvalidError:
        return InvalidError(f"{cause}; {self._advice}")

    @cached_property
    def _claims(self) -> dict[Column, Claim]:
        return {each: claim for each in self._columns if (claim := each.claim(self._is_sphere))}

    def _with_role(self, role: str, frame: str | None = None) -> list[Column]:
        """Those that rank best."""
        ranks = {
            column: claim.rank
            for column, claim in self._claims.items()
            if claim.role == role and frame in (None, claim.frame)
        }
        best = min(ranks.values(), default=None)
        return [column for column, rank in ranks.items() if rank == best]

    def _one(self, role: str, frame: str | None = None) -> Column | None:
        found = self._with_role(role, frame)
        if len(found) > 1:
            raise self._refusal(f"any of the columns {listing(titles_of(found))} may be the {role}")
        return found[0] if found else None

    def _each(self, roles: Iterable[str], frame: str | None = None) -> list[Column]:
        return [column for role in roles if (column := self._one(role, frame))]

    def _frame(self, first: str = FRAMES[0]) -> str | None:
        """The first that has both a longitude and a latitude."""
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

    def longitude_first(self) -> list[Column]:
        """The columns that were chosen for a sphere."""
        roles = [claim and claim.role for claim in map(self._claims.get, self._columns)]
        is_swapped = len(roles) == 2 and (
            roles[0] in (LATITUDE, "y") or roles[1] in (LONGITUDE, "x")
        )
        return self._columns[::-1] if is_swapped and roles[0] != roles[1] else self._columns

    def position(self, frame: str = FRAMES[0]) -> Choice:
        if self._is_sphere:
            return self._on_sphere(frame)
        if best := self._best([*self._axes(), *self._vectors()]):
            return Choice(best.columns or sorted(self._each(AXES), key=self._columns.index))
        if found := self._frame(frame):
            return Choice(sorted(self._each(ANGLES, found), key=self._columns.index))
        return Choice(self._leftovers())

    def _on_sphere(self, frame: str) -> Choice:
        if found := self._frame(frame):
            return Choice(self._each(ANGLES, found))
        vectors = list(self._vectors())
        if best := self._best([*self._axes(), *(each for each in vectors if each.is_point)]):
            if best.columns:
                return Choice(best.columns[:2])
            if any(not each.name.is_qualified for each in self._with_role("z")):
                raise self._refusal("x, y and z are not a longitude and a latitude")
            return Choice(self._each("xy"))
        if best := self._best([each for each in vectors if len(each.columns or ()) == 2]):
            return Choice(best.columns or [], is_ordered=False)
        rest = [each for each in self._columns if any(it.is_sexagesimal for it in each.angles)]
        rest = rest or self._leftovers()
        roles = [None if it.name.is_vague else self._claims.get(it) for it in rest]
        is_told = len(rest) == 2 and any(each.angles for each in rest) and any(roles)
        if is_told and all(
            it is None or it.role == role for it, role in zip(roles, ANGLES, strict=True)
        ):
            return Choice(rest)
        if len(rest) != 2 or any(roles):
            raise self._refusal(
                f"the columns {listing(titles_of(rest))} are not a longitude and a latitude"
            )
        return Choice(rest, is_ordered=False)

    def _axes(self) -> list[Candidate]:
        has_both = self._with_role("x") and self._with_role("y")
        return [Candidate("x, y", -1 if self._metric == "cosine" else 1, None)] if has_both else []

    def _vectors(self) -> Iterator[Candidate]:
        def stem_of(column: Column) -> tuple[str | None, str | None] | None:
            found = _NUMBERED.fullmatch(column.title)
            return (found[1], found[2]) if found and column.is_numeric else None

        def candidate(title: str, columns: list[Column], is_point: bool = False) -> Candidate:
            score = names.parse(title).has("position", "preferred")
            return Candidate(title, score, columns, is_point)

        for stem, group in groupby(self._columns, stem_of):
            run = list(group)
            if stem is None:
                yield from (candidate(it.title, it.parts, it.is_point) for it in run if it.parts)
            elif len(run) >= (FEWEST_NUMBERED if stem[0] is None else 2):
                yield candidate(run[0].title, run)

    def _best(self, candidates: list[Candidate]) -> Candidate | None:
        top = max((each.score for each in candidates), default=0)
        best = [each for each in candidates if each.score == top]
        if len(best) > 1:
            titles = listing(each.title for each in best)
            raise self._refusal(f"any of the columns {titles} may be the position")
        return best[0] if best else None

    def _leftovers(self) -> list[Column]:
        found = []
        for nth, column in enumerate(self._columns):
            name = column.name
            if name.is_identifier or (nth == 0 and not column.title.strip()):
                continue
            if column.is_numeric:
                if not (name.is_serial and column.is_integral):
                    found.append(column)
            elif name.has("position") or any(
                (each.is_signed and each.is_sexagesimal)
                or (each.role == LATITUDE and not each.is_bare)
                for each in column.angles
            ):
                raise self._refusal(
                    f"column {column.title!r} looks like a position, but cannot be read as one"
                )
            elif column.is_numeric_text and not name.is_serial:
                raise self._refusal(f"column {column.title!r} holds numbers as text")
        if not found:
            raise self._refusal(
                f"none of the columns {listing(titles_of(self._columns))} holds numbers, "
                "other than identifiers"
            )
        return found

    def for_index(self, wanted: Sequence[str], dimensions: int) -> Choice:
        """The coordinates of queries, for an index with columns of those names, or of none."""
        found = look_up(wanted, self._columns)
        found = [it or self._synonym(title) for it, title in zip(found, wanted, strict=True)]
        columns = whole(found)
        if columns and not cuts_a_vector(columns):
            choice = Choice(expanded(columns))
        else:
            choice = self.position(names.parse(wanted[0]).frame if wanted else FRAMES[0])
        if len(choice.columns) != dimensions:
            raise self._refusal(
                f"the queries have {len(choice.columns)} dimensions, in the columns "
                f"{listing(titles_of(choice.columns))}, but the index has {dimensions}"
            )
        if not columns:
            self._check(choice.columns, wanted)
        return choice

    def _role_in_index(self, title: str) -> str | None:
        if title[-2:] in (".x", ".y", ".z"):
            return title[-1]
        return None if title.endswith("]") else names.parse(title).role_on(self._is_sphere)

    def _synonym(self, title: str) -> Column | None:
        role = self._role_in_index(title)
        if role is None or (self._is_sphere and role not in ANGLES):
            return None  # a sphere's own rule finds the longitude and latitude
        if self._with_role(role):
            return self._one(role, names.parse(title).frame if role in ANGLES else None)
        if not self._is_sphere and role in _STAND_INS and (found := self._one(_STAND_INS[role])):
            return found
        axis = _STAND_INS[role] if role in ANGLES else role
        points = [column for column in self._columns if column.is_point]
        if len(points) == 1 and not self._is_sphere:
            return dict(zip(AXES, points[0].parts, strict=False)).get(axis)
        return None

    def _check(self, taken: list[Column], wanted: Sequence[str]) -> None:
        check_places(titles_of(taken), wanted)
        roles = [self._role_in_index(title) for title in wanted]
        claims = [column.claim(self._is_sphere) for column in taken]
        have_frames = all(claims[:2]) and all(roles[:2])  # a lone `b` names none
        for column, claim, title, role in zip(taken, claims, wanted, roles, strict=False):
            if claim is None or (column.name.is_vague and not have_frames):
                continue
            alike = {claim.role, _STAND_INS.get(claim.role, claim.role)}
            if role not in alike and alike & set(roles):
                raise _misplaced(column.title, wanted)
            is_framed = have_frames and claim.role in ANGLES and role in ANGLES
            if is_framed and claim.frame != names.parse(title).frame:
                raise InvalidError(
                    f"column {column.title!r} is of another frame than the index's {title!r}; "
                    "transform the queries"
                )


def cuts_a_vector(columns: list[Column]) -> bool:
    """A longer embedding has all the names of a shorter one, but is not comparable to it."""
    first = columns[0]
    if not isinstance(first, Part) or not first.whole.title or first.whole.is_point:
        return False
    return len(columns) < len(first.whole.parts) and columns == first.whole.parts[: len(columns)]
