"""The keys in which a scenario's arms differ, as a table and in a few words."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from twin.report.document import Section, Summary, Table
from twin.report.words import value_text
from twin.studies.decision.settings import follows_kind

_ROWS_OF_A_KIND = 8
_KEYS_NAMED = 3


def differing_sections(keys: Summary, arms: Iterable[str]) -> list[Section]:
    """A section with a row for each key; none if the arms are alike."""
    table = Table(differing_rows(keys, arms), ["Key", "Values"])
    return [Section("How the arms differ", table=table)] if table.rows else []


def differing_rows(keys: Summary, arms: Iterable[str]) -> list[tuple[str, str]]:
    """For each key in which the arms differ: its values, each with the arms that have it."""
    rows, arms = [], dict.fromkeys(arms)
    following = Counter(key.split(".")[0] for key in keys if _only_follows_kind(key, keys))
    many = {section: n for section, n in following.items() if n > _ROWS_OF_A_KIND}
    for key, values in keys.items():
        if key.split(".")[0] in many and _only_follows_kind(key, keys):
            continue
        having: dict[str, list[str]] = {}
        for arm in arms:
            if arm in values:
                having.setdefault(value_text(values[arm]), []).append(arm)
        places = {text: ", ".join(names) for text, names in having.items()}
        usual = max(having, key=lambda text: len(having[text]), default="")
        if len(having.get(usual, ())) > 3:
            del places[usual]
            places[usual] = f"the {len(having[usual])} {'others' if places else 'that have it'}"
        if all(text == place for text, place in places.items()):
            rows.append((key, "as each arm is named"))
        else:
            rows.append((key, "; ".join(f"{text} in {place}" for text, place in places.items())))
    alike = "the same in every arm that has them"
    return rows + [(f"{n} more keys of {section}", alike) for section, n in many.items()]


def differing_note(keys: Summary) -> str:
    """A sentence that names the keys, or their section where they are many.

    A key that only one kind has is left out, unless it differs among the arms of that kind.
    """
    by_section = defaultdict(list)
    for key in keys:
        if not _only_follows_kind(key, keys):
            by_section[key.split(".")[0]].append(key)
    names = (
        f"{len(named)} keys of {section}" if len(named) > _KEYS_NAMED else ", ".join(named)
        for section, named in by_section.items()
    )
    return f"The arms differ in {', '.join(names)}."


def _only_follows_kind(key: str, keys: Summary) -> bool:
    """Whether a key differs only in that some arms' kind has it, and that of others does not."""
    return follows_kind(key, keys) and len(set(map(repr, keys[key].values()))) == 1
