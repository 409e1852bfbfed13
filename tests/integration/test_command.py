"""The drift command, from files to results."""

import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from harness import BIN, ROOT, Command, make_environment
from systems import compute_relative_error, double_well, lorenz96, simulate, write_csv

SPIRAL = np.array([[-0.5, 2.0], [-2.0, -0.5]])


def parse_table(result):
    return np.atleast_1d(
        np.genfromtxt(
            io.StringIO(result.stdout), delimiter=",", names=True, dtype=None, encoding=None
        )
    )


def get_model_json(drift, model):
    return json.loads(drift("show", model, "--json").stdout)


@pytest.fixture(scope="module")
def spiral():
    """40 tracks of 250 rows, 0.05 apart, with D = 0.5."""
    return simulate(lambda x: x @ SPIRAL.T, np.zeros((40, 2)), 250, 0.05, 1.0)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, spiral):
    """A command whose store holds `spiral` and `well`. Tests must not modify them."""
    drift = Command(tmp_path_factory.mktemp("fitted"))
    rows = [(k, 0.05 * i, *x) for k, track in enumerate(spiral) for i, x in enumerate(track)]
    write_csv(drift.directory / "spiral.csv", ["run", "t", "x", "y"], rows)
    drift("fit", "spiral", "spiral.csv", "--time", "t", "--track", "run", "--time-unit", "second")
    np.save(drift.directory / "well.npy", simulate(double_well, np.ones((40, 1)), 500, 0.05, 0.8))
    drift("fit", "well", "well.npy", "--dt", "1/20")
    return drift


def test_show_prints_equations_and_conventions(fitted):
    text = fitted("show", "spiral").stdout
    value, error = re.search(r"dy/dt =.*?- \(([\d.]+) ± ([\d.]+)\) x", text).groups()
    assert abs(float(value) - 2) < 4 * float(error) < 0.3
    for expected in (
        "10,000 rows in 40 tracks",
        "per second",
        "D = G G'/2",
        "driven by",
        "Verdict",
    ):
        assert expected in text
    model = get_model_json(fitted, "spiral")
    assert model["equations"][0]["mean_diffusion"] == pytest.approx(0.5, rel=0.06)
    assert model["verdicts"] == []


def test_show_reports_how_the_fit_ended(drift, spiral):
    np.save(drift.directory / "spiral.npy", spiral)
    for method, reason, discretization, sentence in [
        ("auto", "converged", "quadrature", "converged after {} iterations. Discretization: quad"),
        ("paper", "direct_solve", "forward_difference", "direct linear solve. Discretization: for"),
    ]:
        drift("fit", method, "spiral.npy", "--dt", "0.05", "--method", method)
        summary = get_model_json(drift, method)["solver_summary"]
        assert (summary["termination_reason"], summary["discretization"]) == (
            reason,
            discretization,
        )
        assert (summary["iteration_count"] > 0) == (method == "auto")
        assert sentence.format(summary["iteration_count"]) in drift("show", method).stdout

    drift("import", "old", ROOT / "tests/data/format-1/auto.model")
    assert get_model_json(drift, "old")["solver_summary"] is None
    assert "Solver: termination and discretization not recorded" in drift("show", "old").stdout


def test_eval_finds_coordinates_by_name_or_position(fitted):
    flags = ("--se", "--full-diffusion", "--jacobian")
    named = fitted("eval", "spiral", "-", *flags, input="note,Y,X\na,0.1,1\nb,50,50\nc,,1\n")
    assert named.stdout.splitlines()[0] == (
        "x,y,drift_x,drift_y,se_x,se_y,diffusion_x,diffusion_y,diffusion_x_y,"
        "jacobian_x_x,jacobian_x_y,jacobian_y_x,jacobian_y_y,inside,"
        "se_diffusion_x,se_diffusion_y,se_jacobian_x_x,se_jacobian_x_y,se_jacobian_y_x,"
        "se_jacobian_y_y"
    )
    assert named.stdout == fitted("eval", "spiral", "-", *flags, input="1 .1\n50 50\n1 NA").stdout
    near, far, gap = parse_table(named)
    assert [near["drift_x"], near["drift_y"]] == pytest.approx(SPIRAL @ [1, 0.1], abs=0.2)
    assert [near["jacobian_x_y"], near["jacobian_y_x"]] == pytest.approx([2, -2], abs=0.2)
    assert [near["diffusion_y"], near["diffusion_x_y"]] == pytest.approx([0.5, 0], abs=0.04)
    assert (near["inside"], far["inside"], gap["inside"]) == (1, 0, 0)
    assert np.isnan(gap["drift_x"])


def test_integrate_forward_backward_and_from_many_starts(fitted):
    run = ("integrate", "spiral", "--duration", 1, "--step", 0.25)
    path = parse_table(fitted(*run, "--from", "-1,0"))
    assert path.dtype.names == ("t", "x", "y", "inside")
    assert list(path["t"]) == [0, 0.25, 0.5, 0.75, 1]
    end = [path["x"][-1], path["y"][-1]]
    assert end == pytest.approx(np.exp(-0.5) * np.array([-np.cos(2), np.sin(2)]), abs=0.1)

    back = parse_table(fitted(*run, "--from", "{},{}".format(*end), "--backward", "--rtol", 1e-10))
    assert [back[name][-1] for name in "txy"] == pytest.approx([-1, -1, 0], abs=1e-5)

    both = fitted(*run, "--from", "0,1", "--from", "-1,0")
    assert list(parse_table(both)["x"][parse_table(both)["path"] == 1]) == list(path["x"])
    assert fitted(*run, "--starts", "-", input="y,x\n1,0\n0,-1\n").stdout == both.stdout
    at = parse_table(fitted("integrate", "spiral", "--from", "-1,0", "--times", "0.5,1"))
    assert at["x"] == pytest.approx(path["x"][[2, 4]], abs=1e-6)
    assert "--max-steps" in fitted.expect_failure(*run, "--from", "1,1", "--max-steps", 1)


def test_simulate_paths_and_their_fan(fitted):
    run = ("simulate", "spiral", "--from", "1,0", "--duration", 1, "--step", 0.5, "--paths", 101)
    result = fitted(*run, "--seed", 3)
    assert result.stdout == fitted(*run, "--seed", 3).stdout != fitted(*run, "--seed", 4).stdout
    paths = parse_table(result)
    assert paths.dtype.names == ("path", "t", "x", "y", "inside")
    ends = paths[paths["t"] == 1]
    fan = parse_table(fitted(*run, "--seed", 3, "--fan", "--no-fit-error"))[-1]
    assert fan["mean_x"] == pytest.approx(ends["x"].mean())
    assert fan["q50_y"] == pytest.approx(np.median(ends["y"]))


def test_first_passage(fitted):
    run = ("simulate", "well", "--from", -1, "--paths", 200, "--until", "x1>=1", "--duration")
    result = fitted(*run, 1000)
    assert parse_table(result)["arrived"].all()
    assert f"mean time is {parse_table(result)['time'].mean():.5g}" in result.stderr
    assert "more than" in fitted(*run, 2).stderr


def test_first_passage_meets_all_conditions_on_one_coordinate(fitted):
    run = ("simulate", "well", "--from", -1, "--paths", 20, "--duration", 1000, "--until")
    expected = fitted(*run, "x1=1:3").stdout
    assert fitted(*run, "x1>1,x1<3,x1>0,x1=-5:5").stdout == expected


def test_fixed_points(fitted):
    points = parse_table(fitted("fixed-points", "well"))
    assert points["x1"] == pytest.approx([-1, 0, 1], abs=0.15)
    assert list(points["stable"]) == [1, 0, 1]
    (centre,) = parse_table(fitted("fixed-points", "spiral"))
    assert (centre["kind"], centre["evidence"]) == ("stable spiral", "established")
    assert centre["period"] == pytest.approx(np.pi, rel=0.06)


def test_export_import_list_and_delete(fitted, remote_drift, tmp_path):
    fitted("export", "well", tmp_path / "well.drift")
    remote_drift("import", "copy", "well.drift")
    assert "--replace" in remote_drift.expect_failure("import", "copy", "well.drift")
    local_output = fitted("eval", "well", "-", "--se", input="0.3\n").stdout
    assert remote_drift("eval", "copy", "-", "--se", input="0.3\n").stdout == local_output
    assert list(parse_table(remote_drift("list"))["id"]) == ["copy"]
    remote_drift("delete", "copy")
    assert json.loads(remote_drift("list", "--json").stdout) == []

    saved = (tmp_path / "well.drift").read_bytes()
    remote_drift.expect_failure("export", "copy", "well.drift")
    assert (tmp_path / "well.drift").read_bytes() == saved
    assert not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit new spiral.csv", "--dt STEP .* --time t"),
        ("fit new spiral.csv --dt 0", "--dt must be positive"),
        ("fit new spiral.csv --dt 1 --time t", "excludes"),
        ("fit new spiral.csv --time t --track rnu", "Did you mean 'run'"),
        ("fit new spiral.csv --time t --colums x", "Did you mean '--columns'"),
        ("fit new spiral.csv --time t --track run --periodic z=1", "no coordinate 'z'"),
        ("fit new spiral.csv --time t --track run --ring 0,2", "offset 2 is out of range"),
        ("fit new spiral.csv --time t --track run --ridge 1", "--method paper"),
        ("fit new absent.csv --dt 1", "cannot open absent.csv"),
        ("fit well spiral.csv --time t --track run", "--replace"),
        ("fit well spiral.csv --time t --track run --append", r"model's coordinates \(x1\)"),
        ("fit well well.npy --dt 0.05 --append --method paper", "method"),
        ("show sprial", "'spiral'"),
        ("shwo spiral", "Did you mean 'show'"),
        ("eval well spiral.csv", "no column 'x1'"),
        ("integrate spiral --from 1 --duration 1 --step 1", "--from has 1 value"),
        ("integrate spiral --from 1,nan --duration 1 --step 1", "not a finite number"),
        ("integrate spiral --from 1,1 --duration 1 --step 0", "--step must be positive"),
        ("simulate well --from 1 --duration 1 --until x1", "such as 'x>1'"),
    ],
)
def test_error_messages_name_the_cause(fitted, arguments, message):
    assert re.search(message, fitted.expect_failure(*arguments.split()))


def test_paper_settings_are_used_and_shown(drift, fitted):
    settings = {"eps2": 8, "eps3": 0.5, "ridge": 1e-4, "centres": 40}
    flags = [argument for name, value in settings.items() for argument in (f"--{name}", value)]
    result = drift(
        "fit", "m", fitted.directory / "well.npy", "--dt", 0.05, "--method", "paper", *flags
    )
    assert "--eps2 8 --eps3 0.5" in result.stdout
    assert get_model_json(drift, "m")["paper_settings"].items() >= settings.items()


def test_a_ring_and_a_structure_file_agree(drift):
    start = np.random.default_rng(0).normal(2, 3, 8)
    states = simulate(lorenz96, start, 600, 0.01, 0.2)
    np.save(drift.directory / "ring.npy", states)
    lines = [
        f"x{i + 1},site," + " ".join(str((i + k) % 8 + 1) for k in (-2, -1, 0, 1)) for i in range(8)
    ]
    (drift.directory / "ring.txt").write_text("coordinate,unit,inputs\n" + "\n".join(lines))
    text = drift("fit", "a", "ring.npy", "--dt", 0.01, "--ring=-2,-1,0,1").stdout
    assert "shared by x1" in text
    assert "for x1, u1 = x7, u2 = x8, u3 = x1, u4 = x2" in text
    drift("fit", "b", "ring.npy", "--dt", 0.01, "--structure", "ring.txt")
    a, b = (drift("eval", name, "ring.npy", "--jacobian", "--diffusion") for name in "ab")
    assert a.stdout == b.stdout
    assert compute_relative_error(parse_table(a)["drift_x3"], lorenz96(states)[:, 2]) < 0.02
    assert parse_table(a)["jacobian_x3_x4"] == pytest.approx(states[:, 1], abs=0.5)

    (drift.directory / "ring.txt").write_text("x1 a x1\nx2 a 9\n")
    message = drift.expect_failure("fit", "c", "ring.npy", "--dt", 0.01, "--structure", "ring.txt")
    assert "line 2: '9' is out of range" in message
    (drift.directory / "ring.txt").write_text("coordinate,input,unit\nx1,2,1\n")
    message = drift.expect_failure("fit", "c", "ring.npy", "--dt", 0.01, "--structure", "ring.txt")
    assert "line 1: the unit must come before the inputs" in message


def format_rows(rows):
    return "".join(f"{x},{y}\n" for x, y in rows)


def test_append_continues_a_track_only_with_continue_flag(drift, spiral):
    fit = ("fit", "m", "-", "--dt", 0.05)
    drift(*fit, input="x,y\n" + format_rows(spiral[0, :200]))
    drift(*fit, "--append", "--continue", input="Y,X\n" + format_rows(spiral[0, 200:, ::-1]))
    assert get_model_json(drift, "m")["steps"] == 249
    for _ in range(2):
        drift(*fit, "--append", "--request-id", "second run", input=format_rows(spiral[1]))
    assert get_model_json(drift, "m")["steps"] == 2 * 249


@pytest.mark.parametrize("ending", ["close", "interrupt", "invalid row"])
def test_follow_updates_the_model_while_the_pipe_is_open(drift, spiral, ending):
    def wait_for_row_count(rows):
        deadline = time.monotonic() + 60
        while [m["rows"] for m in json.loads(drift("list", "--json").stdout)] != [rows]:
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def send(text):
        process.stdin.write(text)
        process.stdin.flush()

    arguments = ["fit", "live", "-", "--dt", "0.05", "--append", "--follow", "--every", "0.05"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [BIN / "drift", *arguments], env=make_environment(drift.env), text=True, **pipes
    ) as process:
        send("x,y\n" + format_rows(spiral[0, :4]))
        assert "waiting for more rows" in process.stderr.readline()
        send(format_rows(spiral[0, 4:200]))
        wait_for_row_count(200)
        send(format_rows(spiral[0, 200:201]))
        wait_for_row_count(201)
        send(format_rows(spiral[0, 201:]) + ("1,oops\n" if ending == "invalid row" else ""))
        if ending == "interrupt":
            wait_for_row_count(250)
            process.send_signal(signal.SIGINT)
            process.wait(60)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == (ending == "invalid row"), errors
    assert ("line 252" in errors) == (ending == "invalid row")
    assert get_model_json(drift, "live")["steps"] == 249


def test_coordinate_names_are_escaped(drift, spiral):
    header = '=1+1,"a, ""b""\x1b[2J"\n'
    result = drift("fit", "m", "-", "--dt", 0.05, input=header + format_rows(spiral[0]))
    assert "\x1b" not in result.stdout + result.stderr
    path = drift("integrate", "m", "--from", "0,1", "--duration", 1, "--step", 1).stdout
    assert next(csv.reader(io.StringIO(path))) == ["t", "'=1+1", 'a, "b"\\x1B[2J', "inside"]
    assert len(drift("eval", "m", "-", input=path).stdout.splitlines()) == 3


def test_progress_bar_is_drawn_only_on_a_terminal(drift, fitted):
    arguments = ["fit", "m", fitted.directory / "well.npy", "--dt", "0.05", "--replace"]
    assert "\r" not in drift(*arguments).stderr
    controller, terminal = pty.openpty()
    subprocess.run(
        [BIN / "drift", *arguments],
        env=make_environment(drift.env),
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        check=True,
    )
    assert re.search(rb"\r\[[# ]+\] +\d+% reading", os.read(controller, 4096))
    os.close(controller)
    os.close(terminal)


def test_output_write_error_fails_the_command(fitted):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [BIN / "drift", "list"],
            env=make_environment(fitted.env),
            stdout=full,
            stderr=subprocess.PIPE,
        )
    assert result.returncode == 1
    assert b"cannot write" in result.stderr


def test_token_is_read_from_token_file(start_server, tmp_path):
    token = "a-token-for-this-test"
    drift = Command(tmp_path, start_server(env={"DRIFT_TOKEN": token}))
    assert "token" in drift.expect_failure("list")
    (tmp_path / "token").write_text(token + "\n")
    drift("list", "--token-file", "token")


def test_every_flag_in_the_help_is_in_the_manual(drift):
    manual = (ROOT / "docs/command.md").read_text()
    top = drift("--help").stdout
    commands = re.findall(r"^  ([a-z][a-z-]+)  ", top.split("Subcommands:")[1], re.MULTILINE)
    assert len(commands) == 17
    for text in [top, *(drift(command, "--help").stdout for command in commands)]:
        assert "Examples:" in text
        for flag in re.findall(r"--[a-z][\w-]+", text):
            assert flag in manual


def test_result_column_names_are_unique(tmp_path, spiral):
    drift = Command(tmp_path)
    write_csv(tmp_path / "a.csv", ["period", "inside"], spiral[0])
    drift("fit", "a", "a.csv", "--dt", 0.05, "--columns", "1,2")

    def get_header(*arguments):
        return drift(*arguments).stdout.splitlines()[0]

    assert get_header("eval", "a", "a.csv") == "period,inside,drift_period,drift_inside,inside_"
    path = get_header("integrate", "a", "--from", "0,0", "--duration", 1, "--step", 1)
    assert path == "t,period,inside,inside_"
    assert get_header("fixed-points", "a").startswith("period,inside,stable,kind,period_,")
