"""Runs the manual's examples as a reader would, in an empty directory beside examples/."""

import os
import re
import subprocess
import sys

import pytest
from harness import BIN, BUILD, ROOT, make_environment
from pages import read_code_blocks


@pytest.fixture
def run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    settings = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": BUILD / "python",
        "DRIFT_STORE": tmp_path / "store",
        "MPLBACKEND": "agg",
    }

    def run(*command, **extra):
        options = {"cwd": tmp_path, "env": make_environment(settings | extra), "text": True}
        return subprocess.check_output(command, timeout=300, **options)

    return run


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_shell_examples(run, tmp_path, page):
    assert "x^3" in run("bash", "-euo", "pipefail", "-c", "\n".join(read_code_blocks(page, "sh")))
    assert (tmp_path / "wells.html").stat().st_size > 10_000


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/from-other-tools.md"])
def test_python_examples(run, page):
    assert "x^3" in run(sys.executable, "-c", "\n".join(read_code_blocks(page, "python")))


def test_frame_to_plot_example(run, tmp_path):
    assert "x^3" in run(sys.executable, "examples/frame_to_plot.py")
    assert (tmp_path / "two_wells.png").stat().st_size > 10_000


@pytest.mark.parametrize("program", ["readme_example", "core_example"])
def test_cpp_examples(run, server, program):
    assert float(run(BIN / program, DRIFT_SERVER=server.address)) == pytest.approx(-1, abs=0.15)


def test_lorenz_demo(run, server):
    output = run(BIN / "lorenz_demo", server.address)
    assert float(re.search(r"test states: (.*)%", output)[1]) < 0.5


def test_link_targets_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
