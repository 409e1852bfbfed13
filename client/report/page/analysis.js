// The stationary state and the Markov test. A number that is infinite or unknown is null.

const SIGNIFICANCE_LEVEL = 0.05;
const MAX_DRAWN_POTENTIAL = 8;

function formatInterval({ value, low, high }) {
  if (value === null) return low ? `over ${formatNumber(low)}` : "–";
  const ends = low !== null && low !== high && ` (${formatNumber(low)} to ${high === null ? "∞" : formatNumber(high)})`;
  return renderNoWrap(formatNumber(value), html("span", { class: "error" }, ends));
}

const formatPValue = (p) => (p < 1e-6 ? "p < 1e−6" : `p = ${formatNumber(p, 2)}`);
const getLowestPotential = (view) => Math.min(...view.potential.filter((value) => value !== null));

function plotPotentialCurves(view) {
  const xs = getGridPoints(view, 0);
  const lowest = getLowestPotential(view);
  const rows = range(view.gridSize).filter((i) => view.potential[i] !== null);
  const shift = (z) => rows.map((i) => view.potential[i] + z * (view.errors[i] ?? 0));
  const points = rows.map((i) => xs[i]);
  const drawCurve = (plot, transform) => {
    plot.drawBand(points, shift(-1.96).map(transform), shift(1.96).map(transform), BLUE, 0.22);
    plot.drawLine(points, shift(0).map(transform), BLUE);
  };
  const barriers = view.states.map((state) => state.barrier.value ?? 0);
  const highest = Math.min(Math.max(...shift(0)) - lowest, Math.max(MAX_DRAWN_POTENTIAL, ...barriers) + 1);
  const potential = new Plot({ width: 550, height: 340, x: getAxis(view, 0), y: { domain: padRange([0, highest], 0.1), label: "potential above its minimum, kT" } });
  drawCurve(potential, (value) => value - lowest);
  const profile = model.profiles[0];
  const peak = 1.25 * Math.max(Math.exp(-lowest), ...profile.histogram);
  const density = new Plot({ width: 550, height: 340, x: getAxis(view, 0), y: { domain: [0, peak], label: "stationary density" } });
  density.drawBars(getBinCentres(profile.min, profile.max, profile.histogram.length), profile.histogram, "#d7dde4");
  drawCurve(density, (value) => Math.exp(-value));
  return [potential, density];
}

// One pixel for each grid point. `getShade(i)` is from 0 (white) to 1, or null outside the data.
function renderGridImage(view, plot, getShade) {
  const size = view.gridSize;
  const image = new ImageData(size, size);
  for (const i of range(size * size)) {
    const shade = view.inside[i] && view.potential[i] !== null ? Math.min(getShade(i), 1) : null;
    const colour = shade === null ? [238, 240, 243] : [31, 95, 168].map((blue) => 255 + (blue - 255) * shade);
    image.data.set([...colour, 255], 4 * ((size - 1 - Math.floor(i / size)) * size + (i % size)));
  }
  const canvas = html("canvas", { width: size, height: size });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const [width, height] = [plot.width, plot.height].map((length) => (length * size) / (size - 1));
  const offset = { x: (plot.width - width) / 2, y: (plot.height - height) / 2 };
  plot.add(svg("image", { href: canvas.toDataURL(), ...offset, width, height, preserveAspectRatio: "none" }));
}

function drawCurrent(view, plot) {
  const STRIDE = 4;
  const [xs, ys] = [0, 1].map((axis) => getGridPoints(view, axis));
  const arrows = range(view.gridSize ** 2)
    .filter((i) => view.inside[i] && i % STRIDE === 2 && Math.floor(i / view.gridSize) % STRIDE === 2)
    .map((i) => ({
      x: plot.x(xs[i % view.gridSize]),
      y: plot.y(ys[Math.floor(i / view.gridSize)]),
      dx: (view.current[0][i] * plot.width) / (view.max[0] - view.min[0]),
      dy: (-view.current[1][i] * plot.height) / (view.max[1] - view.min[1]),
    }));
  const longest = Math.max(...arrows.map(({ dx, dy }) => Math.hypot(dx, dy)));
  for (const { x, y, dx, dy } of arrows) {
    const length = Math.hypot(dx, dy) / longest;
    if (!(length > 0.08)) continue;
    const transform = `translate(${x.toFixed(1)} ${y.toFixed(1)}) rotate(${((Math.atan2(dy, dx) * 180) / Math.PI).toFixed()}) scale(${Math.sqrt(length).toFixed(2)})`;
    plot.add(svg("path", { d: "M-11 0H10M4 -4L11 0L4 4", transform, fill: "none", stroke: ORANGE, "stroke-width": 2, class: "current" }));
  }
}

function plotPotentialPlanes(view, hasCurrent) {
  const makePlot = () => new Plot({ width: 550, height: 480, x: getAxis(view, 0), y: getAxis(view, 1) });
  const lowest = getLowestPotential(view);
  const potential = makePlot();
  renderGridImage(view, potential, (i) => Math.max(0, 1 - (view.potential[i] - lowest) / MAX_DRAWN_POTENTIAL) ** 2);
  if (hasCurrent) drawCurrent(view, potential);
  view.states.forEach(({ position: [x, y] }, i) =>
    potential.add(svg("text", { x: potential.x(x), y: potential.y(y) + 5, "text-anchor": "middle", "font-weight": "bold", "font-size": 15, fill: "white" }, i)),
  );
  if (!model.hasErrors) return [potential];
  const errors = makePlot();
  renderGridImage(view, errors, (i) => view.errors[i]);
  return [potential, errors];
}

function renderStateTables({ states, transitions }) {
  const rows = states.map((state, i) => [
    i,
    joinItems(state.position.map((value, k) => renderNoWrap(`${model.names[k]} = `, formatWithError(value, state.errors[k]))), ", "),
    ...[state.occupancy, state.barrier, state.dwellTime].map(formatInterval),
    state.established ? "yes" : model.hasErrors ? "no" : "no standard errors",
  ]);
  const dwell = model.timeUnit ? `dwell time (${model.timeUnit})` : "dwell time";
  return [
    html("h3", {}, "Metastable states, with 95% intervals"),
    renderTable(["state", "position", "occupancy", "barrier, kT", dwell, "established"], rows),
    transitions.length > 0 &&
      renderTable(["transition", `rate, ${perTime}`], transitions.map(({ source, target, rate }) => [`${source} → ${target}`, formatInterval(rate)])),
  ];
}

function renderLandscapeSection() {
  const { landscape, entropy } = model.analysis;
  if (landscape.error) return renderSection("landscape", "Stationary state", renderNote(`Not computed: ${landscape.error}.`));
  const view = { ...landscape, names: model.names };
  const isPlane = view.min.length === 2;
  const isIrreversible = entropy.pValue < SIGNIFICANCE_LEVEL;
  const plots = isPlane ? plotPotentialPlanes(view, isIrreversible) : plotPotentialCurves(view);
  const figureNames = ["potential", isPlane ? "potential-error" : "density"];
  return renderSection(
    "landscape",
    "Stationary state",
    renderNote(
      `The potential is minus the logarithm of the stationary density, ${landscape.isSimulated ? "from a simulation" : "from the Fokker-Planck equation"}. `,
      view.min.length < model.dimension && `This is the marginal density of ${model.names.slice(0, view.min.length).join(" and ")}. `,
      isPlane && `Blue is a low potential, and white is ${MAX_DRAWN_POTENTIAL} kT above the minimum. `,
      isPlane && model.hasErrors && "The second figure is its standard error, from 0 (white) to 1 kT. ",
      landscape.lacksDiffusionError && "The errors omit that of the diffusion, which release 0.1.0 did not store.",
    ),
    landscape.notes.map((note) => renderNote(`Note: ${note}.`)),
    landscape.differs && html("p", { class: "note differs" }, html("strong", {}, "The density does not peak at the stable zeros of the drift."), " The metastable states below are where the system spends its time."),
    isPlane
      ? isIrreversible && renderLegend([drawStroke(ORANGE), "probability current"])
      : renderLegend([drawStroke(BLUE), "model"], model.hasErrors && [drawSwatch("#cedcec"), "95% interval"], [drawSwatch("#d7dde4"), "histogram of the data"]),
    renderFigures(2, plots.map((plot, i) => renderFigure(plot, figureNames[i]))),
    renderStateTables(landscape),
    entropy.error
      ? renderNote(`The entropy production was not computed: ${entropy.error}.`)
      : entropy.rate.high === 0
        ? renderNote("One coordinate on an interval has no stationary current, so detailed balance holds.")
        : renderNote("Entropy production: ", formatInterval(entropy.rate), ` k ${perTime}. Detailed balance is ${isIrreversible ? "rejected" : "not rejected"} (${formatPValue(entropy.pValue)}).`),
  );
}

function plotMarkovStatistics(statistics, label) {
  const xs = statistics.map(({ lag }) => Math.log2(lag));
  const shift = (z) => statistics.map(({ expected, sd }) => expected + z * sd);
  const observed = statistics.map((each) => each.observed);
  const plot = makeSmallPlot({ domain: [-0.5, xs.at(-1) + 0.5], label: "log₂ of the lag in rows" }, [...observed, ...shift(-2), ...shift(2)], label);
  plot.drawBand(xs, shift(-2), shift(2), ORANGE, 0.2);
  plot.drawLine(xs, shift(0), ORANGE, { "stroke-width": 1.6 });
  plot.drawDots(xs, observed, BLUE, 6, 1);
  return plot;
}

function renderMarkovSection() {
  const { markov } = model.analysis;
  const title = "Chapman-Kolmogorov test";
  if (markov.error) return renderSection("markov", title, renderNote(`Not computed: ${markov.error}.`));
  const figures = range(model.dimension / model.order).flatMap((k) =>
    [["mean", "changes"], ["spread", "magnitudes"]].map(([moment, noun]) => {
      const statistics = markov.statistics.filter((each) => each.coordinate === k && each.moment === moment);
      return renderFigure(plotMarkovStatistics(statistics, `${noun} of ${model.names[k]}`), `markov-${moment}-${k + 1}`);
    }),
  );
  return renderSection(
    "markov",
    title,
    renderNote(
      html("strong", {}, `The test ${markov.pValue < SIGNIFICANCE_LEVEL ? "rejects" : "does not reject"} the model`),
      ` (${formatPValue(markov.pValue)}, from ${formatCount(markov.rows)} rows). Each point is the correlation between successive changes over a lag, or their magnitudes, given the state between them. A departure from the model is memory that it lacks.`,
    ),
    renderLegend([drawSwatch(BLUE), "data"], [drawStroke(ORANGE), "model"], [drawSwatch("#f7e0d2"), "± 2 standard deviations"]),
    renderFigures(4, figures),
  );
}
