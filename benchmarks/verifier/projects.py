"""Pinned pairs of PyPI releases, each with a one-line regression that its own tests notice."""

import shutil
import tarfile
import tempfile
import venv
from dataclasses import dataclass

from checkout import IGNORED, PYTEST, pip

UNITTEST = ".venv/bin/python -m unittest"
BUILD_TOOLS = (
    "setuptools", "wheel", "setuptools_scm", "setuptools-git-versioning", "flit_core", "hatchling", "poetry-core",
)  # fmt: skip


@dataclass(frozen=True)
class Project:
    name: str
    old: str
    new: str
    source: str
    right: str
    wrong: str
    command: str = PYTEST
    make: bool = False
    manifest: bool = True
    needs: tuple = ()

    @property
    def runner(self):
        return "pytest" if self.command.startswith(PYTEST) else "unittest"

    @property
    def layout(self):
        return "src" if self.source.startswith("src/") else "flat"

    @property
    def gate(self):
        command = self.command.removeprefix(".venv/bin/python -m ")
        return f"make test ({command})" if self.make else command


PROJECTS = (
    Project("addict", "2.3.0", "2.4.0", "addict/addict.py", "copy.deepcopy(self)", "copy.copy(self)"),
    Project(
        "cachetools", "5.5.1", "5.5.2", "src/cachetools/__init__.py",
        "next(iter(self.__order))", "next(reversed(self.__order))", UNITTEST,
    ),
    Project("inflection", "0.5.0", "0.5.1", "inflection/__init__.py", "replace('_', '-')", "replace('_', '-', 1)"),
    Project("isodate", "0.7.0", "0.7.2", "src/isodate/isotzinfo.py", '"%s%02d" % (sign', '"%s%d" % (sign'),
    Project(
        "itsdangerous", "2.1.2", "2.2.0", "src/itsdangerous/encoding.py",
        r'.lstrip(b"\x00")', r'.lstrip(b"\x01")', needs=("freezegun",),
    ),
    Project("parse", "1.20.1", "1.20.2", "parse.py", "/ 100.0", "/ 10.0", make=True, manifest=False),
    Project("pathspec", "0.11.2", "0.12.0", "pathspec/util.py", "norm_file[1:]", "norm_file[2:]", UNITTEST, make=True),
    Project(
        "schedule", "1.2.1", "1.2.2", "schedule/__init__.py",
        "if tag in job.tags]", "if tag not in job.tags]", needs=("mock", "pytz"),
    ),
    Project("semantic_version", "2.9.0", "2.10.0", "semantic_version/base.py", "self.minor + 1,", "self.minor + 2,"),
    # The deselected test needs a Python that was built with ndbm.
    Project(
        "six", "1.16.0", "1.17.0", "six.py", 's.encode("latin-1")', 's.encode("utf-8")', f"{PYTEST} -k 'not dbm_ndbm'"
    ),
    Project(
        "toolz", "0.12.1", "1.0.0", "toolz/recipes.py",
        "frequencies(map(key, seq))", "frequencies(seq)", f"{PYTEST} --doctest-modules toolz",
    ),
    Project("xmltodict", "0.14.1", "0.14.2", "xmltodict.py", "data.strip() or None", "data or None", UNITTEST),
)  # fmt: skip


def sdist(work, name, version):
    folder = work / "sdists" / f"{name}=={version}"
    if not any(folder.glob("*.tar.gz")):
        # pip builds an sdist's metadata even to download it; one set of build tools serves them all.
        python = work / "tools/bin/python"
        if not python.exists():
            venv.create(work / "tools", symlinks=True, with_pip=True)
            pip(python, "install", "--upgrade", *BUILD_TOOLS)
        pip(python, "download", "--no-deps", "--no-build-isolation", "--no-binary", name, "-d", folder, folder.name)
    return next(folder.glob("*.tar.gz"))


def lay_out(work, checkout, project, version):
    """Replace the checkout's files with those of one release, and give it its gate."""
    checkout.git("rm", "-rq", "--ignore-unmatch", ".")
    with tempfile.TemporaryDirectory(dir=work) as scratch, tarfile.open(sdist(work, project.name, version)) as archive:
        archive.extractall(scratch, filter="data")
        top = archive.getnames()[0].split("/")[0]
        shutil.copytree(f"{scratch}/{top}", checkout.path, dirs_exist_ok=True, copy_function=shutil.copy)
    checkout.write(".gitignore", IGNORED)
    if project.make:
        checkout.write("Makefile", f".PHONY: test\ntest:\n\t{project.command}\n")
    if project.manifest:
        checkout.set_gate("make test" if project.make else project.command)
