"""Runs the programs of tests/fuzz: under libFuzzer where the build has it, or else on seeded
mutations of their starting inputs."""

import contextlib
import gzip
import io
import itertools
import os
import random
import subprocess
import tarfile

import msgpack
import numpy as np
import pytest
from driftfield import _wire
from fuzz_mutations import mutate_bytes, mutate_field
from fuzz_requests import encode_call, make_calls
from harness import BIN, BUILD, ROOT, read_build_option
from test_stored_format_2 import unpack_model

HAS_LIBFUZZER = read_build_option("DRIFTFIELD_FUZZ") == "ON"

# The last byte of an import_fuzzer input. The stationary state usually runs until its timeout.
ALL_EXERCISES, QUICK_EXERCISES = b"\xff", b"\xef"


def make_table_seeds():
    yield b"t,x,y\n0,1.5,2\n1,NaN,3e-2\n2,-1,4\n3,0,1\n"
    yield b'\xef\xbb\xbf# note\r\n"t";"id";"x"\r\ns;;m\r\n0,5;a;1,25\r\n1,0;a;\r\n0,5;b;2\r\n'
    yield b"date\tx\n2020-01-31T10:00:00Z\t1\n2020-01-30 09:00\t2\n13/01/2020\t3\n"
    yield b"#! FIELDS time x\n#! SET min_x -pi\n#! SET max_x pi\n 0.0  1.0\n 1.0  -3.0\n"
    yield b'@ title "x"\n@ s0 legend "x"\n0 1 2\n1 2 3\n'
    yield b"year,month,day,x\n2020,1,31,1\n2020,2,1,-999\n2020,2,2,3\n"
    yield b"t (day),x,x_error\n0,1,0.1\n1,2,0.2\n1,3,0.1\n3,2,\n"
    yield "t,x\n0,1\n1,2\n".encode("utf-16")
    yield gzip.compress(b"x,y\n1,2\n3,4\n", mtime=0)


def make_npy_seeds():
    values = np.arange(24).reshape(8, 3)
    for array in [
        values.astype("<f8"),
        np.asfortranarray(values.astype(">f4")),
        values.astype("<f2").ravel(),
        values.astype(np.longdouble),
        values.reshape(2, 4, 3),
        np.zeros(3, [("x", "<f8"), ("y", "<f4")]),
    ]:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def read_model_files():
    for path in sorted(ROOT.glob("tests/data/*/*.model")):
        yield path.read_bytes()
    for path in sorted(ROOT.glob("tests/data/**/*.tar.xz")):
        with tarfile.open(path) as archive:
            yield from (archive.extractfile(m).read() for m in archive if m.name.endswith(".model"))


def make_import_seeds():
    return (file[:-1] + QUICK_EXERCISES for file in read_model_files())


def make_request_seeds():
    return itertools.starmap(encode_call, make_calls())


def make_equation_seeds():
    yield b"x=a*(b-x) + ..."
    yield b'x_dot = -k*sin(x) - 1.5e-3*x_dot**3 / (1 + abs("y")^n)'
    yield "y=max(θ, -atan2(y, pi)) - exp(-((x))^-2)".encode()


def mutate_model_fields(generator):
    seeds = list(make_import_seeds())
    while True:
        file = generator.choice(seeds)
        payload = msgpack.packb(mutate_field(unpack_model(file), generator))
        (mask,) = generator.choices([QUICK_EXERCISES, ALL_EXERCISES], [3, 1])
        yield file[:24] + payload + file[-8:-1] + mask


def mutate_request_fields(generator):
    calls = list(make_calls())
    while True:
        method, messages = generator.choice(calls)
        with contextlib.suppress(ValueError):  # The field's type cannot hold the value.
            yield encode_call(method, mutate_field(messages, generator))


# The program, its seeds, and the generator of well-formed inputs with one changed field.
TARGETS = {
    "equation": ("equation_fuzzer", make_equation_seeds, None),
    "table": ("file_fuzzer", make_table_seeds, None),
    "npy": ("file_fuzzer", make_npy_seeds, None),
    "import": ("import_fuzzer", make_import_seeds, mutate_model_fields),
    "request": ("request_fuzzer", make_request_seeds, mutate_request_fields),
}


def test_every_method_has_a_request_seed():
    assert {method for method, _ in make_calls()} == set(_wire.SERVICE.methods_by_name)


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_crashes_or_hangs(target, tmp_path, long_run):
    program, make_seeds, mutate_fields = TARGETS[target]
    seeds = list(make_seeds())
    generator = random.Random(0)
    mutations = (mutate_bytes(generator.choice(seeds), generator) for _ in range(60))
    if mutate_fields:
        mutation_count = 1000 if long_run and not HAS_LIBFUZZER else 30
        mutations = itertools.islice(mutate_fields(generator), mutation_count)
    (corpus := tmp_path / "corpus").mkdir()
    for number, data in enumerate(itertools.chain(seeds, mutations)):
        (corpus / str(number)).write_bytes(data)

    if HAS_LIBFUZZER:
        seconds = 600 if long_run else 5
        arguments = [corpus, f"-max_total_time={seconds}", "-timeout=60", "-print_final_stats=1"]
        arguments.append(f"-artifact_prefix={BUILD}/{target}-")
    else:
        arguments = sorted(corpus.iterdir())
    result = subprocess.run(
        [BIN / program, *arguments],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
    )
    assert result.returncode == 0, result.stderr[-6000:]
    print(*(line for line in result.stderr.splitlines() if line.startswith("stat::")), sep="\n")
