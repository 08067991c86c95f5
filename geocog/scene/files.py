"""Settings that users write by hand."""

from typing import Any

import yaml

from geocog.scene.errors import ConfigError


def parse_yaml(content: bytes | str, source: object, typed: bool = True) -> Any:
    """Unless `typed`, every scalar stays the text that it is."""
    try:
        return yaml.load(content, yaml.SafeLoader if typed else yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None
