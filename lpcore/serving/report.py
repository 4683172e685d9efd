"""Runtime settings in the summary and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

from lpcore import Outcome, Site
from lpcore.report import Content, SpaceReport, StoredRun, badge, code, section, table, tag, words
from lpcore.search import questions


class RuntimeReport(SpaceReport):
    def changes(self, description: Mapping[str, Any]) -> Iterator[str]:
        changed = ", ".join(f"{name}={value}" for name, value in description["changed"].items())
        yield f"Settings that differ from the defaults: {changed or 'none'}."
        yield from (
            f"The search left out {name}, since {why}." for name, why in description["skipped"].items()
        )

    def snippet(self, outcome: Outcome) -> str | None:
        return (outcome.description or {}).get("snippet")

    def advice(self, outcome: Outcome) -> str | None:
        return (
            None
            if outcome.stages or outcome.status != "no_gain"
            else "add --quantize, since settings alone seldom gain much"
        )

    def sections(self, run: StoredRun) -> Content:
        if not run.chosen:
            return None
        choices = run.chosen.recipe.choices

        def row(site: Site) -> list[Content]:
            option, default = choices[site.name], site.options[0]
            chosen = option if option == default else badge(option, "good")
            return [code(site.name), default, chosen, ", ".join(site.options), run.reasons.get(site.name)]

        skipped = run.description.get("skipped", {})
        return section(
            "Runtime settings",
            table(["Setting", "Default", "Chosen", "Options", "Why"], map(row, run.layout.sites)),
            _screened(run),
            table(["Not tried", "Why"], ([code(name), why] for name, why in skipped.items())),
        )


def _screened(run: StoredRun) -> Content:
    """Every recipe that was timed. Most lose on time alone, and never become trials."""
    gains = {asked["recipe"]: found.gain for asked, found in run.journal.each(questions.measure) if found}
    rows = (
        [words.recipe(recipe, run.layout), run.gain(gain.value), words.interval(gain)]
        for recipe, gain in sorted(gains.items(), key=lambda item: -item[1].value)
    )
    shown = table(["Settings", ">Gain", ">95% interval"], rows, shown=8)
    return shown and [tag("h3", "Timed against the defaults"), shown]
