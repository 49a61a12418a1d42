"""Who made a label, by its `labelled_by` cell."""

from collections import Counter
from collections.abc import Iterable, Mapping

from valtiming.data_builders.schema import Row
from valtiming.formats.values import fold

RULE, JUDGE = "rule", "judge"  # either may be followed by a colon and a name: "judge: gpt-4.1"
UNSIGNED = "edited"  # who corrected a draft and left `labelled_by` as it was
_WORDS = {"people": "by people", RULE: "by rule", JUDGE: "by a language model", "unstated": "with no maker named"}


def maker(labelled_by: str | None) -> str:
    """ "rule" or "judge" for a draft, "people" for any other name, and "unstated" for none."""
    if not labelled_by:
        return "unstated"
    kind = fold(labelled_by).partition(":")[0].strip()
    return kind if kind in (RULE, JUDGE) else "people"


def is_draft(labelled_by: str | None) -> bool:
    return maker(labelled_by) in (RULE, JUDGE)


def count_makers(rows: Iterable[Row]) -> dict[str, int]:
    """How many labels are by "people", by "rule", by "judge" and "unstated". It names nobody, so a card may show it."""
    counts = Counter(maker(row.labelled_by) for row in rows if row.label is not None)
    return {kind: counts[kind] for kind in _WORDS}


def makers_text(counts: Mapping[str, int]) -> str:
    """Such as "120 by people, 1,340 by rule"."""
    return ", ".join(f"{counts[kind]:,} {words}" for kind, words in _WORDS.items() if counts.get(kind))
