"""Makes a wheel self-contained: adds the libraries that it needs, and their Debian licenses.

repair_wheel.py WHEEL OUTPUT_DIRECTORY [PACKAGE...]

Each PACKAGE is a Debian package whose headers or static library were compiled in.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_COMMON_LICENSES = Path("/usr/share/common-licenses")


def find_package(library: Path) -> str:
    """The Debian package of a bundled library, to whose name auditwheel has added a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name, count=1)
    output = subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True)
    return output.split(":")[0]


def copy_licenses(packages: list[str], directory: Path) -> None:
    """Also lists each package's version, which identifies its source in Debian's archive."""
    directory.mkdir(parents=True)
    for package in packages:
        text = Path("/usr/share/doc", package, "copyright").read_text(errors="replace")
        (directory / f"{package}.txt").write_text(text)
        for name in re.findall(rf"{_COMMON_LICENSES}/([\w.-]*\w)", text):
            if (_COMMON_LICENSES / name).exists():
                shutil.copyfile(_COMMON_LICENSES / name, directory / name)
    row = "${Package}: Debian source package ${source:Package} ${source:Version}\n"
    sources = subprocess.check_output(["dpkg-query", "--show", "--showformat", row, *packages])
    (directory / "SOURCES").write_bytes(sources)


def repair_wheel(wheel: str, output_directory: str, compiled_packages: list[str]) -> None:
    def run_module(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", *arguments], check=True)

    with tempfile.TemporaryDirectory() as directory:
        run_module("auditwheel", "repair", "--wheel-dir", directory, wheel)
        (repaired,) = Path(directory).glob("*.whl")
        run_module("wheel", "unpack", "--dest", directory, repaired)
        (metadata_directory,) = Path(directory).glob("*/*.dist-info")
        libraries = metadata_directory.parent.glob("*.libs/*")
        packages = sorted({*map(find_package, libraries), *compiled_packages})
        copy_licenses(packages, metadata_directory / "licenses/third-party")
        run_module("wheel", "pack", "--dest-dir", output_directory, metadata_directory.parent)


if __name__ == "__main__":
    repair_wheel(sys.argv[1], sys.argv[2], sys.argv[3:])
