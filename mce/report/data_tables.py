"""What was understood of a user's data: classes, groups, columns, and what the model sees."""

from mce.data.sheet import some
from mce.report.table import Table
from mce.store.state import DatasetState

ROWS_IN_THE_PLAN = 12


def data_tables(dataset: str, about: DatasetState) -> list[Table]:
    """For a report."""
    overview = about.overview
    if overview is None:
        return []
    found = [
        Table(f"{kind} of {dataset}, by split", ["Name", *overview.splits], _counted(counts))
        for kind, counts in (("Classes", overview.classes), ("Groups", overview.groups))
        if counts
    ]
    rows = [[role, ", ".join(names)] for role, names in overview.columns.items()]
    if overview.unread:
        rows.append(["files not read", ", ".join(overview.unread)])
    rows += [["model", model] for model in about.models]
    return [*found, Table(f"What was read for {dataset}", ["Role", "Of"], rows, labels=2)]


def data_lines(about: DatasetState) -> list[tuple[str, str]]:
    """For the plan: a heading, perhaps empty, and a line."""
    overview, lines = about.overview, []
    if overview is None:
        return []
    for kind, counts in (("Classes", overview.classes), ("Groups", overview.groups)):
        if counts:
            grid = _aligned([["", *overview.splits], *_counted(counts)[:ROWS_IN_THE_PLAN]])
            if len(counts) > ROWS_IN_THE_PLAN:
                grid.append(f"and {len(counts) - ROWS_IN_THE_PLAN:,} more, which the report lists")
            lines += _under(kind, grid)
    roles = [f"{role}: {some(names, 40)}" for role, names in overview.columns.items()]
    lines += _under("Columns", roles)
    if overview.unread:
        lines.append(("Unread", ", ".join(overview.unread)))
    return lines + _under("Trains", about.models)


def _counted(counts: dict[str, list[int]]) -> list[list[str]]:
    return [[name, *(f"{count:,}" for count in row)] for name, row in counts.items()]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _under(heading: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if number else heading, line) for number, line in enumerate(lines)]
