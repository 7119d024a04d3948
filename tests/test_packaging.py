"""Installs as users make them, each run from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def clone(request, tmp_path_factory):
    """The project's sources as they are now, committed to a new repository."""
    root, clone = request.config.rootpath, tmp_path_factory.mktemp("clone")
    for name in ("umlbench", "loaders", "baselines", "leaderboard"):
        shutil.copytree(root / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(root / name, clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
        run(*git, *step)
    return clone


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """Built by way of the source distribution."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, clone)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_under_one_name(clone, wheel):
    tracked = run("git", "-C", clone, "ls-files", "umlbench", "loaders", "baselines", "leaderboard").split()
    expected = {name if name.startswith("umlbench/") else f"umlbench/{name}" for name in tracked}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_demo(origin, clone, wheel, tmp_path):
    site = tmp_path / "site"
    requirement = wheel if origin == "wheel" else f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert "Rank" in run(site / "bin" / "umlbench", "demo", **options)
    assert list(site.rglob("*.nbi")), "the kernels that ran were this install's"
