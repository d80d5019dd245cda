"""Figures as Markdown."""

from collections.abc import Iterable, Sequence


def cell(value: object) -> str:
    """Three significant digits, or all of those before the point. None is an empty cell."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"
        case _:
            return str(value)


def percent(share: float | None) -> str | None:
    return None if share is None else f"{cell(float(f'{100 * share:.2g}'))}%"


def at_least(found: float | None, target: float) -> list[object]:
    """Three cells: the figure, its target, and whether that is met."""
    return [found, f"≥ {cell(target)}", None if found is None else found >= target]


def at_most(found: float | None, target: float) -> list[object]:
    return [found, f"≤ {cell(target)}", None if found is None else found <= target]


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table without rows is left out, with its caption."""
    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in (header, *rows)]
    if len(lines) == 1:
        return ""
    return "\n".join([caption, "", lines[0], "|---" * len(header) + "|", *lines[1:], "", ""])
