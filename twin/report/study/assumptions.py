"""The assumptions that matter most to a decision, in words."""

from twin.metrics.table import LIMIT, METRICS, RESIDUAL, USABLE_IN_SLOT, millimetres
from twin.report.changes import value_of
from twin.report.document import Section, Summary
from twin.report.words import count, latency_text, rounded_percent, sentences, short, value_text
from twin.studies.decision.assumptions import LONGER_SETUP_MIN, STRICTER_LIMIT

METHOD = (
    "The assumptions are picked from these scans: the site's own first, and then by their terms in "
    "the error budget. The command twin sensitivity varies each assumed value."
)
_TERMS = {
    "in_train": ("How fast heads move", "Motion during a train"),
    "pose_age": ("How long tracking takes", "Motion between a measurement and its use"),
    "registration": ("How exact tracking is", "The tracker's error"),
    "smoothing": ("How the camera smooths", "The lag of smoothing"),
    "calibration": ("How well it is calibrated", "The camera's calibration"),
    "slip": ("How the marker slips", "Slip against the brain"),
}


def assumption_sections(s: Summary) -> list[Section]:
    """A title and a few sentences for each."""
    sections = []
    for entry in s["decision"]["assumptions"]:
        topic, found = entry["topic"], entry["found"]
        if topic in _TERMS:
            title, cause = _TERMS[topic]
            where = "today" if found["side"] == "today" else "in this design"
            text = f"{cause} accounts for {millimetres(found['mm'])} RMS {where}."
            if found.get("latency") and not entry["assumed"]:
                text += f" The latency is taken as {latency_text(found['latency'])}."
        else:
            title, text = {"patients": _patients, "limit": _limit, "setup": _setup}[topic](s, found)
        sections.append(Section(title, sentences(text, _assumed(entry["assumed"]))))
    return sections


def _assumed(assumed: Summary | None) -> str:
    if not assumed:
        return ""
    key, value, (low, high) = assumed["key"], assumed["value"], assumed["range"]
    has = f" is {value:.3g}, and" if isinstance(value, int | float) else ", which"
    return f"Assumed: {key}{has} may be {value_text(low)} to {value_text(high)}."


def _both(metric: str, sides: Summary) -> str:
    values = [value_of(f"{metric}.mean", value) for value in sides.values()]
    return f"{values[0]} today and {values[1]} with the change" if values[1:] else values[0]


def _patients(s: Summary, found: Summary) -> tuple[str, str]:
    title, metric = "How much patients move", found["metric"]
    source = f"The motion is synthetic ({short(found['motion'], 20)})."
    if found["traces"]:
        source = f"The motion is from {count(found['traces'], 'recording')}."
    if s["distinct_motions"] == 1 or None in (*found["calm"].values(), *found["restless"].values()):
        return title, f"{source} These scans do not show how other people would fare."
    what = {RESIDUAL: "residual", USABLE_IN_SLOT: "success"}.get(metric, METRICS[metric].name)
    calm, restless = (_both(metric, found[half]) for half in ("calm", "restless"))
    return title, f"{source} The calmer half's {what} is {calm}; the rest's, {restless}."


def _limit(s: Summary, found: Summary) -> tuple[str, str]:
    source = "Each scan has its limit."
    if (percent := found["rescan_uncorrected_percent"]) is not None:
        source = f"The limit takes it that the site repeats {percent:g}% of uncorrected scans."
    elif found[LIMIT]:
        source = f"A scan is taken to be unusable over {millimetres(found[LIMIT])}."
    return "When a scan is done again", (
        f"{source} With a limit {rounded_percent(1 - STRICTER_LIMIT)} lower, the share that is "
        f"done again is {_both('rescan_percent', found['moved'])}."
    )


def _setup(s: Summary, found: Summary) -> tuple[str, str]:
    return "How long the set-up takes", (
        f"It is taken as {found['setup_min']:g} minutes. With {LONGER_SETUP_MIN} more, the "
        f"share of exams that succeed is {_both('usable_in_slot_percent', found['moved'])}."
    )
