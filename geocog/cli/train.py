import argparse

from geocog.cli.options import selection
from geocog.logs.source import Selection
from geocog.scene.errors import ConfigError
from geocog_training.recipe import Data, load_recipe


def run(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe, arguments.settings)
    if arguments.data:
        data = Data(path=arguments.data, labels=arguments.labels, **vars(selection(arguments)))
        recipe = recipe.model_copy(update={"data": (data,)})
    elif selection(arguments) != Selection() or arguments.labels:
        raise ConfigError("--labels, --scene, --split, --topic and --calibration go with --data")
    from geocog_training.train import train  # Slow, so a mistake in the recipe is found first.

    if bundle := train(recipe, arguments.out, arguments.check):
        state = "" if bundle.manifest.trained else "; no stage ran, so it is untrained"
        print(f"wrote bundle {bundle.id} to {arguments.out}{state}")
        if held := bundle.manifest.validation:
            print(
                "held-out L2 {l2_m:.2f} m; constant velocity {constant_velocity_l2_m:.2f} m".format(
                    **held.metrics
                )
            )
