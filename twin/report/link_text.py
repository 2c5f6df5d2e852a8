"""What a profile says of a remote server."""

import json

from twin.report.study_text import Summary
from twin.report.wording import millimetres, number


def link_warnings(s: Summary) -> list[str]:
    """What must be known before any other figure is trusted."""
    if not (link := s.get("link")):
        return []
    calibration = link["calibration"]
    warnings = list(calibration["findings"])
    if calibration["mend"]:
        warnings.append(
            f"The figures here are of the server as mended. To mend it, add: {mend_options(s)}"
        )
    if link["timeouts"]:
        warnings.append(
            f"{link['timeouts']} requests timed out, so their latency is unknown, and twin size "
            "counts them as late. Raise registration.timeout_ms, and profile again."
        )
    if lost := link["broken"] + link["not_sent"]:
        warnings.append(f"{lost} requests broke off or were not sent; they count as late.")
    return warnings


def mend_options(s: Summary) -> str:
    """The mend, as it is typed on a command line."""
    mend = s["link"]["calibration"]["mend"]
    texts = {key: json.dumps(value).replace('"', "") for key, value in mend.items()}
    return " ".join(f'--set "registration.{key}={text}"' for key, text in texts.items())


def link_rows(s: Summary) -> list[tuple[str, str]]:
    """The first request apart, and for a server its round trips and its calibration."""
    if not (link := s.get("link")) and not s.get("pace_s"):
        return []
    rows = [
        ("Pace", f"one request every {s['pace_s']:g} s" if s["pace_s"] else "back to back"),
        ("First request, not in the log", f"{number(s['first']['latency_ms'])} ms"),
    ]
    if s["first"]["failure"]:
        rows.append(("It gave no pose", s["first"]["failure"]))
    if not link:
        return rows
    calibration = link["calibration"]
    trips = " / ".join(number(link[f"round_trip_{key}_ms"]) for key in ("median", "p99", "max"))
    rows.append(("Round trip, median / 99% / max", f"{trips} ms"))
    if link["server_median_ms"] is not None:
        rows.append(("Server's own time, median", f"{number(link['server_median_ms'])} ms"))
    state = "need the mend" if calibration["mend"] else "agree with the settings"
    rows.append(("Axes, signs and units", state if calibration["is_understood"] else "unknown"))
    if calibration["error_before_mm"] is not None:
        errors = millimetres(calibration["error_before_mm"])
        if calibration["mend"]:
            errors += f"; mended, {millimetres(calibration['error_after_mm'])}"
        rows.append(("Error on poses that mix all axes", errors))
    return rows
