import argparse

from geocog.planners.selection import built, choose_backend, faster_than
from geocog.runtime.backends.registry import REFERENCE
from geocog.runtime.bundle import Bundle
from geocog.safety import fitness
from geocog.safety.checks import Limits


def run(arguments: argparse.Namespace) -> None:
    bundle, rules = Bundle.open(arguments.bundle), Limits.read(arguments.vehicle).rules
    name = choose_backend(bundle, arguments.backend)
    verdicts = {verdict.backend: verdict for verdict in built(bundle.id)}
    detail = "" if name == REFERENCE else f": {verdicts[name]}"
    print(f"bundle {bundle.id} runs on {name}{detail}")
    causes = [caveat.message for caveat in fitness.caveats(bundle.manifest)]
    if timed := verdicts.get(name) or next(iter(verdicts.values()), None):
        plan_ms = timed.reference_ms if name == REFERENCE else timed.plan_ms
        causes += filter(
            None, [fitness.too_slow(plan_ms, name, rules, faster_than(bundle.id, name))]
        )
    if causes:
        print(f"it must not feed a controller: {', and '.join(causes)}")
