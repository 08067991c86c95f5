import argparse

from geocog.cli.options import selection
from geocog.logs.source import Selection
from geocog.scene.errors import ConfigError
from geocog_training.recipe import Data, load_recipe


def run(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe, arguments.settings)
    if arguments.data:
        data = Data(path=arguments.data, **vars(selection(arguments)))
        recipe = recipe.model_copy(update={"data": (data,)})
    elif selection(arguments) != Selection():
        raise ConfigError("--scene, --split, --topic and --calibration go with --data")
    from geocog_training.train import train  # Slow, so a mistake in the recipe is found first.

    bundle = train(recipe, arguments.out)
    state = "" if bundle.manifest.trained else "; the recipe has no stages, so it is untrained"
    print(f"wrote bundle {bundle.id} to {arguments.out}{state}")
