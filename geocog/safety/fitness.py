"""What may drive: a bundle's record and its latency, against what it is started for."""

from collections.abc import Sequence
from typing import Literal

from geocog import BUILT_IN
from geocog.runtime.bundle import Manifest, read_manifest
from geocog.safety.checks import Rules
from geocog.safety.trajectory import STEP_S, Objection
from geocog.scene.errors import ConfigError, UnfitError

# On a vehicle, watched or feeding its controller; or on a simulator or a recording.
Use = Literal["shadow", "control", "offline"]
SIMULATOR_ONLY, SLOW = "simulator_only", "slow"
# A frame may wait one camera period for the planner, and its plan one tick for the guard.
_WAITS_S = 2 * STEP_S


def manifest_of(bundle: str) -> Manifest | None:
    """None for a planner that is code alone."""
    if not bundle:
        raise ConfigError("no bundle is given; launch with bundle:=FOLDER")
    return None if bundle in BUILT_IN else read_manifest(bundle)


def caveats(manifest: Manifest | None) -> list[Objection]:
    """Why it must not feed a controller, however fast it runs."""
    found = []
    if not (manifest and manifest.trained):
        found.append(Objection("untrained", "it is not trained"))
    if manifest and manifest.training and manifest.simulator_only:
        frames = sum(drive.frames for drive in manifest.training.drives)
        text = f"all {frames:,} frames that it learnt from are simulated"
        found.append(Objection(SIMULATOR_ONLY, text))
    validation = manifest.validation if manifest else None
    if not (validation and validation.drives and validation.metrics):
        found.append(Objection("unvalidated", "it has no results on held-out drives"))
    return found


def admit(bundle: str, use: Use) -> list[str]:
    """The codes of a bundle's caveats, unless they rule out this use."""
    found = caveats(manifest_of(bundle))
    codes, why = [caveat.code for caveat in found], ", and ".join(c.message for c in found)
    if use != "offline" and SIMULATOR_ONLY in codes:
        raise UnfitError(
            f"{bundle} must not run on a vehicle: {why}; launch sim or replay with it, "
            "or train a bundle on recorded drives"
        )
    if use == "control" and found:
        raise UnfitError(
            f"{bundle} must not feed a controller: {why}; leave out control:=true to run in "
            "shadow mode, or train it with recorded drives held out"
        )
    return codes


def latency_budget_ms(rules: Rules) -> float:
    """The longest that a plan may take: it must arrive young, and before the last one expires."""
    return 1e3 * max(min(rules.max_plan_age_s - _WAITS_S, (rules.hold_s - _WAITS_S) / 2), 0.0)


def too_slow(latency_ms: float, backend: str, rules: Rules, faster: Sequence[str]) -> str | None:
    if latency_ms <= (budget_ms := latency_budget_ms(rules)):
        return None
    options = ", ".join([*faster, "a smaller bundle", "a faster computer"])
    return (
        f"a plan takes {latency_ms:.0f} ms on {backend}, and the guard leaves {budget_ms:.0f} ms "
        f"(max_plan_age_s is {rules.max_plan_age_s:g}, hold_s {rules.hold_s:g}); try {options}"
    )
