"""A gain and its cost in words: as the first figures of a page, and as one sentence."""

from collections.abc import Mapping

from twin.metrics.table import EXPECTED_TIME, METRICS, RESIDUAL, SSIM, USABLE_IN_SLOT
from twin.report import colours
from twin.report.document import Headline, Summary
from twin.report.statistic import statistic_text, statistic_value
from twin.report.words import capitalised, clock, listed, rounded_percent

MOTION, SUCCESS, IMAGE = (f"{name}.mean" for name in (RESIDUAL, USABLE_IN_SLOT, SSIM))
MEAN_SCAN_TIME = "scan_time_s.mean"
TIMES = f"{EXPECTED_TIME}.mean", MEAN_SCAN_TIME
_NOUNS = {MOTION: "motion", **dict.fromkeys(TIMES, "time"), IMAGE: "SSIM", SUCCESS: "success"}
_OF_SHARES = {
    SUCCESS: ("exams", "succeed"),
    "rescan_percent.mean": ("scans", "are done again"),
    "unusable_percent.mean": ("scans", "stay unusable"),
    "late_percent.mean": ("results", "are late"),
}
_MOST_HEADLINES = 4
_ROUNDING = 1e-6

Changes = Mapping[str, Summary]
"""By statistic: its value `today` and with the `proposal`, and the `outcome`."""


def of_one_scan(today: float, proposal: float, sign: int = 1) -> Summary:
    """A change that needs no interval. `sign` is 1 if less is better, and -1 if more is."""
    difference = proposal - today
    outcome = "better" if sign * difference < 0 else "worse"
    outcome = "same" if abs(difference) < _ROUNDING else outcome
    return {"today": today, "proposal": proposal, "difference": difference, "outcome": outcome}


def headlines(changes: Changes, image_note: str = "") -> list[Headline]:
    """The weightiest change, the time, and then the others. `image_note` follows each SSIM."""
    first, *others = changes
    names = [first, *sorted(others, key=lambda name: name not in (MOTION, *TIMES))]
    return [_headline(name, changes[name], image_note) for name in names[:_MOST_HEADLINES]]


def answer(changes: Changes, proposal: str, today: str, also: str | None = None) -> str:
    """The weightiest change, and those in motion, in time and in `also`, as one sentence."""
    parts = [
        f"{in_words(name, change)} ({_values(name, change)})"
        for n, (name, change) in enumerate(changes.items())
        if not n or name in (also, MOTION, *TIMES)
    ]
    is_few = any(c["outcome"] == "unclear" and c["low"] is None for c in changes.values())
    few = " The subjects are too few for an interval." * is_few
    return f"With {proposal} in place of {today}: {listed(parts)}.{few}"


def value_of(name: str, value: float) -> str:
    """A statistic's value with its unit. A time is in minutes and seconds."""
    if name in _OF_SHARES:
        return rounded_percent(value / 100)
    if name in (MOTION, IMAGE):
        return METRICS[name.removesuffix(".mean")].text(value)
    return clock(value) if name in TIMES else statistic_value(name, value)


def in_words(name: str, change: Summary) -> str:
    """A change in a few words, such as "62% less motion"."""
    noun = _noun(name)
    if change["outcome"] in ("same", "unclear"):
        return f"the same {noun}" if change["outcome"] == "same" else f"no clear change in {noun}"
    difference = change["difference"]
    if name in _OF_SHARES:
        points = rounded_percent(abs(difference) / 100).removesuffix("%")
        return (
            f"{points} {'more' if difference > 0 else 'fewer'} in 100 {' '.join(_OF_SHARES[name])}"
        )
    way = ("less", "more") if name in _NOUNS and name != IMAGE else ("lower", "higher")
    if name == IMAGE or change["today"] < _ROUNDING:
        return f"{way[difference > 0]} {noun}"
    if (share := difference / change["today"]) >= 1:
        return f"{1 + share:.{int(share < 9)}f} times the {noun}"
    return f"{rounded_percent(abs(share))} {way[difference > 0]} {noun}"


def _noun(name: str) -> str:
    return _NOUNS.get(name) or statistic_text(name).removeprefix("mean ")


def _values(name: str, change: Summary) -> str:
    own, other = (value_of(name, change[side]) for side in ("proposal", "today"))
    return own if change["outcome"] == "same" else f"{own} against {other}"


def _headline(name: str, change: Summary, image_note: str) -> Headline:
    note = image_note * (name == IMAGE)
    if change["today"] is None:
        return Headline(value_of(name, change["proposal"]), statistic_text(name) + note)
    own, other = (value_of(name, change[side]) for side in ("proposal", "today"))
    colour = {"better": colours.GOOD, "worse": colours.CAUTION if name in TIMES else colours.BAD}
    if change["outcome"] not in colour:
        words = "No clear change" if change.get("low") is not None else "Too few to tell"
        words = "The same" if change["outcome"] == "same" else words
        return Headline(
            words, f"{statistic_text(name).removeprefix('mean ')}{note}: {own} against {other}"
        )
    value, detail = capitalised(in_words(name, change)), f"{own} against {other}"
    if name in _OF_SHARES:
        things, do = _OF_SHARES[name]
        value, detail = f"{own} {do.removeprefix('are ')}", f"of all {things}, against {other}"
        detail += ": in the slot, and every scan usable" * (name == SUCCESS)
    elif name == IMAGE:
        value, detail = f"SSIM {own}", f"against {other}{note}; a still head has 1"
    elif name == MOTION:
        detail = f"a weighted residual of {detail}"
    elif name in TIMES and "low" in change:
        minutes = abs(change["difference"]) * 100 / 60
        saved = "saves" if change["difference"] < 0 else "costs"
        detail += f"; {saved} {minutes:,.{int(minutes < 9.5)}f} minutes for 100 patients"
    elif name not in _NOUNS:  # Such a name is too long for the large type.
        value, detail = value.removesuffix(f" {_noun(name)}"), f"{_noun(name)}: {detail}"
        value = value.replace(" times the", " times as high")
    return Headline(value, detail, colour[change["outcome"]])
