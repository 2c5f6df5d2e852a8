"""The kinds of the `policy` section."""

from policies import threshold
from policies.policy import PolicySettings

KINDS: dict[str, type[PolicySettings]] = {
    "none": threshold.NoneSettings,
    "update": threshold.UpdateSettings,
    "reacquire": threshold.ReacquireSettings,
    "imoco": threshold.ImocoSettings,
    "either-or": threshold.EitherOrSettings,
}
