"""Installs the checkout's root folders as the one package `abreast`."""

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildPython(build_py):
    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        found = super().find_package_modules(package, package_dir)
        return [entry for entry in found if entry[:2] != ("abreast", "setup")]


FOLDERS = ["cuda", *find_packages(exclude=["tests", "tests.*"])]

setup(
    package_dir={"abreast": "."},
    packages=["abreast", *(f"abreast.{folder}" for folder in FOLDERS)],
    package_data={"": ["*.cu", "*.cuh", "*.cpp", "*.h", "py.typed"]},
    cmdclass={"build_py": BuildPython},
)
