"""After each installation method, a fit runs from an empty directory.

Those that build from a git URL see the last commit, and not the working tree.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, make_environment
from pages import read_code_blocks

DATA = ROOT / "examples" / "two_wells.csv"
GIT_URL = ROOT.as_uri()
MANYLINUX_LIBRARIES = {"libc", "libgcc_s", "libm", "libresolv", "libstdc++", "libz", "libatomic"}

pytestmark = pytest.mark.long


@pytest.fixture
def run(tmp_path):
    settings = {
        "DRIFT_STORE": tmp_path / "store",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "PYTHONPATH": "",
        "TMPDIR": tmp_path,
        "CXX": "c++",  # The same compiler name as in build/, for ccache hits.
    }

    def run(*command, **extra):
        options = {"cwd": tmp_path, "env": make_environment(settings | extra), "text": True}
        return subprocess.check_output(command, **options)

    return run


def check_programs(run, directory):
    run(directory / "drift", "fit", "m", DATA, "--time", "t")
    assert run(directory / "drift", "fixed-points", "m").count("saddle") == 1
    assert "--listen" in run(directory / "driftd", "--help")


def check_cmake_project(run, directory, server, dependency_snippet, *flags):
    """Builds the README's example and that of docs/cpp.md, as a user's project."""
    (directory / "main.cc").write_text(read_code_blocks("README.md", "cpp")[0])
    (directory / "core.cc").write_text(read_code_blocks("docs/cpp.md", "cpp")[0])
    (directory / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(Mine CXX)
        {dependency_snippet}
        add_executable(core core.cc)
        target_link_libraries(core PRIVATE Driftfield::core)
    """)
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", *flags)
    run("cmake", "--build", "build", "--target", "mine", "core")
    for program in "build/mine", "build/core":
        assert float(run(program, DRIFT_SERVER=server.address)) == pytest.approx(-1, abs=0.15)


def check_pip(run, directory, requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", requirement)
    script = f"""
import driftfield, numpy
rows = numpy.loadtxt("{DATA}", delimiter=",", skiprows=1)
print(driftfield.__file__, driftfield.fit(rows[:, 1:], time=rows[:, 0]).fixed_points())
assert driftfield.fit("{DATA}", time="t").report()
"""
    output = run("venv/bin/python", "-c", script)
    assert output.startswith(str(directory)) and output.count("saddle") == 1
    check_programs(run, directory / "venv/bin")


def test_install_and_find_package(run, tmp_path, start_server):
    run("cmake", "--install", BUILD, "--prefix", "prefix")
    check_programs(run, tmp_path / "prefix/bin")
    server = start_server(program=tmp_path / "prefix/bin/driftd")
    dependency_snippet = read_code_blocks("docs/install.md", "cmake")[0]
    check_cmake_project(
        run, tmp_path, server, dependency_snippet, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"
    )


def test_deb(run, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake")
    (package,) = tmp_path.glob("*.deb")
    assert "libgrpc++" in run("dpkg-deb", "--field", package, "Depends")
    assert "Inst driftfield" in run("apt-get", "install", "--simulate", "--reinstall", package)
    run("dpkg-deb", "--extract", package, "root")
    check_programs(run, tmp_path / "root/usr/bin")


def test_wheel(run, tmp_path):
    run(ROOT / "dev", "wheel", tmp_path)
    (wheel,) = tmp_path.glob("*manylinux*.whl")
    assert wheel.stat().st_size < 60e6
    check_pip(run, tmp_path, wheel)
    (package,) = tmp_path.glob("venv/lib/*/site-packages/driftfield")
    for program in "drift", "driftd", "libdriftfield_python.so":
        system_libraries = re.findall(
            r"(\S+?)\.so\S* => /(?:usr/)?lib", run("ldd", package / program)
        )
        assert "libc" in system_libraries and set(system_libraries) <= MANYLINUX_LIBRARIES
    (licenses,) = package.parent.glob("driftfield-*.dist-info/licenses/third-party")
    assert "libgrpc++" in (licenses / "SOURCES").read_text() and (licenses / "Apache-2.0").exists()


def test_pip_names_the_missing_packages(tmp_path):
    if "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("the package names are those of Debian 12")
    (tmp_path / "status").touch()  # An empty package database.
    result = subprocess.run(
        ["cmake", "-P", ROOT / "cmake/CheckPackages.cmake"],
        env=make_environment({"DPKG_ADMINDIR": tmp_path}),
        capture_output=True,
        text=True,
    )
    assert result.returncode and re.search(r"apt-get install .* g\+\+ .* libpq-dev ", result.stderr)


def test_pip_from_git(run, tmp_path):
    check_pip(run, tmp_path, f"git+{GIT_URL}")


def test_fetch_content(run, tmp_path, start_server):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    dependency_snippet = read_code_blocks("docs/install.md", "cmake")[1]
    dependency_snippet = dependency_snippet.replace("file:///path/to/driftfield", GIT_URL).replace(
        "main)", f"{commit})"
    )
    check_cmake_project(run, tmp_path, start_server(), dependency_snippet)
