"""The packages, and the requirement lists that `./run` installs from too."""

from pathlib import Path

from setuptools import find_packages, setup


def requirements(*groups: str) -> list[str]:
    files = (Path(__file__).parent / "requirements" / f"{group}.txt" for group in groups)
    lines = (line for file in files for line in file.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if not line.startswith("#")]


setup(
    packages=[*find_packages(include=["geocog*", "*_node"]), *find_packages("training")],
    package_dir={"geocog_training": "training/geocog_training"},
    package_data={
        "geocog": [
            "py.typed",
            "report/*.j2",
            "share/msg/*",
            "share/config/*",
            "share/ros/*",
            "share/ros/msgs/**/*",
            "bundles/*/*",
        ],
        "geocog_training": ["recipes/*.yaml", "labels/page/*"],
    },
    install_requires=requirements("base", "model"),
    extras_require={
        "data": requirements("data", "train"),
        "demo": requirements("data", "ros"),
        **{group: requirements(group) for group in ("ros", "dev")},
    },
)
