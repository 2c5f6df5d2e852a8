"""The document of `twin size`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from twin.report.colours import BAD, DESIGN
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.study import one_page, plots
from twin.report.study.cells import population
from twin.report.study.sections import curves_text, metric_sections, small_print, study_document
from twin.report.study.size_verdict import NEAR_NULL, assumed_text, bound_text, fit_text
from twin.report.words import latency_text, needed_ms, percent, room_ms
from twin.results import CommandResult

_MOST_HEADLINES = 5


def document(result: CommandResult[Any]) -> Document:
    """The lead times, and how they were found. Results of formats 1 and 2 have only a verdict."""
    s = result.summary
    to_set, *others = _lead_times(s)
    whole = study_document(s, [to_set, *others], _sections(s) + small_print(s), brief=[])
    if "decision" in s:
        sheet = one_page.sheet(result, _advice(s))
        is_playable = s["fits"] or s["leads_with"] == "least-residual"
        answer, gains = (sheet.answer, sheet.headlines[:2]) if is_playable else ("", [])
        headlines = [to_set, *gains, *others][:_MOST_HEADLINES]
        whole = replace(whole, answer=answer, headlines=headlines, sheet=sheet)
    notes = [f"{assumed_text(s)} The report lists the model's other assumptions."]
    return replace(
        whole,
        verdict=s.get("answer", s["verdict"]),
        notes=notes if s["assumed_terms"] else whole.notes,
    )


def _advice(s: Summary) -> one_page.Advice:
    decision, goal = s["decision"], f"{percent(s['on_time'])} of {s['per']}s on time"
    leads_ms = decision["settings"].get("lead_time_ms", {})
    today, proposal = (room_ms(leads_ms.get(side)) for side in ("today", "proposal"))
    names = {"today": today, "proposal": f"a lead time of {proposal}"}
    need, is_to_change, cautions = needed_ms(s["lead_time_ms"]), bool(decision["gain_in"]), []
    if s["leads_with"] == "least-residual":
        heading = f"Set the lead time to {proposal}"
        if not is_to_change:
            heading = f"No clear gain over a lead time of {today}" if decision["today"] else heading
        note = f"Keeping {goal} takes {need}. The lead time was chosen on these subjects."
    else:
        heading, note = f"Keeping {goal} takes {need}", f"The need is {need}. {bound_text(s)}"
        is_to_change = s["fits"] and decision["today"] is not None
        if not s["fits"]:
            heading += ", which does not fit"
            names["proposal"] = f"the longest lead time that fits ({proposal})"
        if not s["fits"] or s["inserted_at_bound_ms"]:
            cautions.append(fit_text(s))
        if not s["plays_lead_time"]:
            cautions.append("The navigator plays after the train, so the lead time moves nothing.")
    return one_page.Advice(
        heading, is_to_change, names, cautions + [NEAR_NULL] * s["near_fat_null"], note
    )


def _lead_times(s: Summary) -> list[Headline]:
    """The answer, the largest lead time that fits, and the other candidates."""
    longest, least = s["max_lead_time_ms"], needed_ms(s["least_residual_lead_time_ms"])
    needed, bound = needed_ms(s["lead_time_ms"]), needed_ms(s["lead_time_bound_ms"])
    on_time = Headline(needed, f"keeps {percent(s['on_time'])} of {s['per']}s on time")
    fits = Headline(room_ms(longest), "is the largest that fits")
    if s["leads_with"] == "least-residual":
        return [Headline(least, "is the lead time to set", DESIGN), on_time, fits]
    found = [replace(on_time, colour=DESIGN if s["fits"] else BAD)]
    found += [Headline(bound, f"is its {percent(s['bound_confidence'])} bound")] * (bound != needed)
    has_choice = len(s["vary"]["lead_time_ms"]) > 1 and s["late"] != "wait"
    return [*found, fits, *[Headline(least, "leaves the least motion")] * has_choice]


def _sections(s: Summary) -> list[Section]:
    rows = [
        ("Latency", latency_text(s["latency"])),
        ("Reconstruction, added to it", needed_ms(s["recon_ms"])),
        ("Trains with a deadline in a scan, repeats included", f"{s['trains_per_scan']:.1f}"),
        (f"On-time lead time, by {s['basis']}", needed_ms(s["lead_time_ms"])),
    ]
    if s["basis"] != "simulation" and s["simulated_lead_time_ms"] is not None:
        rows.append(
            (f"The same, as seen in {population(s)}", needed_ms(s["simulated_lead_time_ms"]))
        )
    if least := s["at_least_residual"]:
        how = ", with a surrogate for the registration" if s["searched_with_surrogate"] else ""
        found = f"Least residual, over {least['scans']:,} scans of each leading lead time{how}"
        rows.append((found, needed_ms(least["lead_time_ms"])))
    if s["after_train_slack_ms"] is not None:
        rows.append(
            ("From the navigator after a train to the next", needed_ms(s["after_train_slack_ms"]))
        )
    sections = []
    if s["assumed_terms"]:
        sections.append(Section("This answer assumes", bullets=s["assumed_terms"]))
    # Results of format 1 have no histogram, and a fixed latency has a single bar.
    if np.count_nonzero(s.get("latency_histogram", {}).get("percent", [])) > 1:
        text = "Results to the right of the lead time are late. Timeouts are not shown."
        plot = Plot("latencies", partial(plots.plot_latencies, s))
        sections.append(Section("The latencies and the lead time", text, plot))
    if len(s["vary"]["lead_time_ms"]) > 1:
        text = (
            f"{curves_text(s)} A short lead time makes results late, and a long one makes poses "
            "old. Each wait also lengthens that shot's TI, which changes contrast and is in no "
            "curve here."
        )
        plot = Plot("lead-times", partial(plots.plot_lead_times, s))
        title = "Each rule for late results, against the lead time"
        sections.append(Section(title, text, plot))
    return [
        *sections,
        Section("How it was found", table=Table(rows), is_main=True),
        *metric_sections(s),
    ]
