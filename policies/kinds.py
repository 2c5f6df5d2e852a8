"""The kinds of the `policy` section."""

from policies import adaptive, threshold, worst_first
from policies.policy import PolicySettings

KINDS: dict[str, type[PolicySettings]] = {
    "none": threshold.NoneSettings,
    "update": threshold.UpdateSettings,
    "reacquire": threshold.ReacquireSettings,
    "imoco": threshold.ImocoSettings,
    "either-or": threshold.EitherOrSettings,
    "worst-first": worst_first.WorstFirstSettings,
    "adaptive": adaptive.AdaptiveSettings,
}
