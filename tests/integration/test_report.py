"""The report, as headless Chromium draws it."""

import json
import re
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from forced_systems import YEAR, make_annual_frame, make_driven_frame
from harness import Command
from hidden_systems import COLORED, OSCILLATOR, add_measurement_noise, sample_states
from systems import double_well, hopf, lorenz63, lorenz96, simulate, write_csv


class Page(HTMLParser):
    """The elements and the visible text of a page, once its scripts have run."""

    def __init__(self, path):
        super().__init__()
        flags = "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"
        offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
        profile = f"--user-data-dir={path.parent / 'profile'}"
        result = subprocess.run(
            ["chromium", *flags, *offline, profile, "--dump-dom", path.as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        assert ":CONSOLE" not in result.stderr, result.stderr
        self.elements, self.text = [], ""
        self.feed(result.stdout)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data

    def count_elements(self, kind):
        return sum(kind in (tag, attributes.get("class")) for tag, attributes in self.elements)

    def get_svg_exports(self):
        links = [attributes for _, attributes in self.elements if "download" in attributes]
        return {link["download"]: unquote(link["href"].partition(",")[2]) for link in links}


def fit_and_render(drift, names, track, dt, *flags, report_env=None):
    write_csv(drift.directory / "data.csv", names, track)
    drift("fit", "m", "data.csv", "--dt", dt, *flags)
    drift("report", "m", "report.html", env=report_env)
    page = Page(drift.directory / "report.html")
    plots = re.sub(r";base64,[\w+/=]+", "", "".join(page.get_svg_exports().values()))
    assert not re.search("NaN|undefined|Infinity", page.text + plots)
    return page


def test_one_coordinate_shows_the_curve_and_its_fixed_points(drift):
    page = fit_and_render(drift, ["x"], simulate(double_well, [1], 6000, 0.1, 0.7, substeps=2), 0.1)
    assert page.get_svg_exports()["m-drift.svg"].count('class="fixed-point"') == 3
    for expected in "95% interval", "unstable", "d x / dt", "mean D", "simulated runs":
        assert expected in page.text
    assert "Unless" not in page.text
    assert "Metastable states" in page.text and "does not reject the model" in page.text
    assert {"m-potential.svg", "m-density.svg", "m-markov-mean-1.svg"} < {*page.get_svg_exports()}
    assert {"m-histogram-1.svg", "m-autocorrelation-1.svg", "m-residuals-1.svg"} < {
        *page.get_svg_exports()
    }


def test_a_second_order_model_shows_its_phase_plane(drift):
    positions = add_measurement_noise(sample_states(OSCILLATOR, 4000, 0.1)[:, :1], 0.05)
    page = fit_and_render(drift, ["x"], positions, 0.1, "--order", 2)
    assert page.get_svg_exports()["m-drift-1-2.svg"].count('class="fixed-point"') == 1
    for expected in "d x / dt =x_dot", "d x_dot / dt", "stable spiral", "simulated runs":
        assert expected in page.text
    assert "Unless" not in page.text
    assert "m-residuals-1.svg" in page.get_svg_exports()


def test_colored_noise_is_described(drift):
    values = sample_states(COLORED, 4000, 0.1)[:, :1]
    page = fit_and_render(drift, ["x"], values, 0.1, "--noise-model", "colored")
    correlation_time = re.search(r"correlation time (\d\.\d+)", page.text.partition("mean D")[2])[1]
    assert float(correlation_time) == pytest.approx(0.25, rel=0.5)


@pytest.mark.parametrize(
    "field, start, dt, planes", [(lorenz63, [1, 1, 20], 0.01, 3), (lorenz96, range(6), 0.01, 6)]
)
def test_more_coordinates_show_slices(drift, field, start, dt, planes):
    names = [f"x{k}" for k in range(len(start))]
    page = fit_and_render(drift, names, simulate(field, start, 3000, dt, 0.5, substeps=2), dt)
    slices = [
        source for name, source in page.get_svg_exports().items() if name.startswith("m-drift")
    ]
    assert len(slices) == planes
    assert all(source.count('class="streamline"') > 10 for source in slices)


def test_names_are_escaped_and_no_resource_is_fetched(drift):
    names = ["</script><img src=x onerror=console.log(1)>", "<!--&amp; é"]
    page = fit_and_render(drift, names, simulate(hopf, [1, 0], 2000, 0.1, 0.3), 0.1)
    assert all(name in page.text for name in names)
    assert page.count_elements("img") == 0
    assert page.count_elements("current") > 10 and "Detailed balance is rejected" in page.text
    assert page.count_elements("streamline") > 10
    for _, attributes in page.elements:
        assert "src" not in attributes
        assert attributes.get("href", "#").startswith(("#", "data:"))
    for source in page.get_svg_exports().values():
        assert ElementTree.fromstring(source).tag == "{http://www.w3.org/2000/svg}svg"
    assert names[0] in "".join(
        ElementTree.fromstring(page.get_svg_exports()["m-drift-1-2.svg"]).itertext()
    )


def test_a_large_ring_omits_sections_over_the_limits(drift):
    start = np.random.default_rng(0).normal(2, 3, 250)
    track = simulate(lorenz96, start, 200, 0.01, 0.2)
    page = fit_and_render(drift, [f"x{k}" for k in range(250)], track, 0.01, "--ring=-2,-1,0,1")
    assert "over the limit of 200 for fixed points" in page.text
    assert page.count_elements("streamline") > 0


def test_runs_that_leave_the_data_are_flagged_at_the_top(drift):
    tracks = simulate(np.ones_like, np.zeros((10, 1)), 200, 0.1, 0.3)
    rows = np.column_stack([np.repeat(range(10), 200), tracks.ravel()])
    page = fit_and_render(drift, ["track", "x"], rows, 0.1)
    assert "outside the data. Unless" in page.text.partition("Fixed points")[0]


def test_an_unknown_model_leaves_no_file(drift):
    assert "absent" in drift.expect_failure("report", "absent", "report.html")
    assert not (drift.directory / "report.html").exists()


def read_page_data(drift):
    source = (drift.directory / "report.html").read_text()
    return json.loads(re.search(r'id="model">(.*?)</script>', source)[1])


def list_numbers(data):
    if isinstance(data, dict | list):
        children = data.values() if isinstance(data, dict) else data
        return [number for child in children for number in list_numbers(child)]
    return [data] if isinstance(data, int | float) else []


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_page_contains_no_input_value(drift, dimension):
    """The description's sample holds all 1,500 rows, and the diffusion depends on the state."""
    track = np.exp(simulate(np.negative, np.full(dimension, 0.1), 1500, 0.05, 0.7))
    page = fit_and_render(drift, list("xyz"[:dimension]), track, 0.05)
    assert any(name.startswith("m-diffusion") for name in page.get_svg_exports())
    assert not np.isin(track, list_numbers(read_page_data(drift))).any()


def test_plane_histogram_counts_the_rows(drift):
    track = simulate(np.negative, [0, 0], 1500, 0.05, 1) @ [[1, 3], [0, 1]]
    fit_and_render(drift, ["x", "y"], track, 0.05)
    (view,) = read_page_data(drift)["views"]
    expected = np.histogram2d(*track.T, 48, np.transpose([view["min"], view["max"]]))[0]
    np.testing.assert_array_equal(view["histogram"], expected.T)


@pytest.mark.parametrize(
    "field, start, dt, flags, plot_count",
    [
        (double_well, [1], 0.1, [], 1),
        (lorenz63, [1, 1, 20], 0.01, [], 3),
        (lorenz96, np.sin(np.arange(50)), 0.01, ["--ring=-2,-1,0,1"], 6),
    ],
    ids=["line", "slices", "ring"],
)
def test_the_read_only_token_gets_a_report(
    start_server, tmp_path, field, start, dt, flags, plot_count
):
    drift = Command(tmp_path, start_server(env={"DRIFT_TOKEN": "full", "DRIFT_READ_TOKEN": "read"}))
    drift.env["DRIFT_TOKEN"] = "full"
    names = [f"x{k}" for k in range(len(start))]
    track = simulate(field, start, 2000, dt, 0.7, substeps=2)
    page = fit_and_render(drift, names, track, dt, *flags, report_env={"DRIFT_TOKEN": "read"})
    assert "simulated runs of length" in page.text
    assert "Unless" not in page.text
    plots = [svg for name, svg in page.get_svg_exports().items() if name.startswith("m-drift")]
    assert len(plots) == plot_count
    if len(start) == 1:
        assert plots[0].count('class="fixed-point"') == 3
    else:
        assert "withholds the sample" in page.text
        assert all(svg.count('class="streamline"') > 10 for svg in plots)


def test_a_covariate_shows_its_bifurcation_diagram(drift):
    rows = make_driven_frame()[["x", "u"]].to_numpy()
    page = fit_and_render(drift, ["x", "u"], rows, 0.1, "--covariates", "u", "--trend")
    html = (drift.directory / "report.html").read_text()
    assert not any(str(value)[:9] in html for value in (rows[:, 1].min(), rows[:, 1].max()))
    for expected in "It acts on the drift of x.", "The time has no significant effect.", "At u = ":
        assert expected in page.text
    assert {"m-covariate-1-fixed-points-1.svg", "m-covariate-1-restoring-rate.svg"} < {
        *page.get_svg_exports()
    }


def test_a_season_is_shown_and_simulated(drift):
    page = fit_and_render(drift, ["x"], make_annual_frame()[["x"]].to_numpy(), 1, "--season", YEAR)
    assert "m-covariate-1-drift-1.svg" in page.get_svg_exports()
    assert "simulated runs" in page.text
    assert "Unless" not in page.text


def test_a_partial_season_is_shown_at_a_phase_with_data(drift):
    frame = make_annual_frame().query("6 <= date.dt.month <= 9")
    frame.assign(year=frame.date.dt.year).to_csv(drift.directory / "data.csv", index=False)
    drift("fit", "m", "data.csv", "--time=date", "--track=year", "--season=7", "--season", YEAR)
    drift("report", "m", "report.html")
    page = Page(drift.directory / "report.html")
    assert "outside the range" not in page.text and "Unless" not in page.text
    assert page.get_svg_exports()["m-drift.svg"].count('class="fixed-point"') == 1
