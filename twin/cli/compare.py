"""`twin compare`."""

from twin.cli import options, study_options


def compare(
    scenario: options.Scenario,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: study_options.Jobs = None,
    scheduler: study_options.Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Run every arm of a scenario on the same subjects, and say which is better."""
    from twin import api

    with study_options.showing_progress(scenario) as shown:
        shown |= {"out": out, "force": force, "jobs": jobs, "scheduler": scheduler}
        study = api.compare(scenario, overrides, plugins=plugins or (), **shown)
    study_options.show(study, as_json)
