"""pip installs hgc into a new environment outside the checkout, where the README's example runs.

Each way builds the compiler, and needs a package index.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "HGC_BUILD")}
ENVIRONMENT.setdefault("CFLAGS", "-O0")  # which builds several times sooner


def run(*command, cwd):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def git_url(source, _python):
    """Of the working tree, so that changes which are not committed count."""
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test", "commit", "-qm", "All", cwd=source)
    return f"git+{source.as_uri()}"


def wheel(source, python):
    """`build` makes an sdist, and the wheel from that."""
    run(python, "-m", "pip", "install", "-q", "build", cwd=source)
    run(python, "-m", "build", "--outdir", source.parent, source, cwd=source.parent)
    (made,) = source.parent.glob("hgc-*-py3-none-linux_*.whl")
    return made


@pytest.mark.parametrize("way", [git_url, wheel])
def test_the_example_runs(way, tmp_path):
    source, tools = tmp_path / "the source", tmp_path / "environment" / "bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    run(sys.executable, "-m", "venv", tools.parent, cwd=tmp_path)
    run(tools / "pip", "install", "-q", way(source, tools / "python"), cwd=tmp_path)
    shutil.rmtree(source)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert run(tools / "python", "-c", example, cwd=tmp_path).count("[8. 8. 8. 8.]") == 3
    assert "gfx942" in run(tools / "hgc", "inspect", "model.hgc", cwd=tmp_path)
    (folder,) = tools.parent.glob("lib/python*/site-packages/hgc/bin")
    linked = re.findall(
        r"=> (/\S+)", run("ldd", folder / "hgc", folder / "libhgc-sim.so", cwd=folder)
    )
    assert all(re.search(r"/lib[cm]\.so|/hgc/bin/", path) for path in linked), linked
    assert (
        "hgc = hgc.backend:backend"
        in next(folder.parents[1].glob("hgc-*/entry_points.txt")).read_text()
    )
