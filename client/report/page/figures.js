// The figures. Each function returns a Plot.

const DASHED = { "stroke-dasharray": "4 4", "stroke-width": 1.5 };

const getGridPoints = (view, axis) =>
  range(view.gridSize).map((i) => view.min[axis] + ((view.max[axis] - view.min[axis]) * i) / (view.gridSize - 1));
const getAxis = (view, axis) => ({ domain: [view.min[axis], view.max[axis]], label: view.names[axis] });
const getBinCentres = (low, high, bins) => range(bins).map((i) => low + ((high - low) * (i + 0.5)) / bins);

// The maximal runs of equal `getKey(item)`, as [key, items]. Adjacent runs overlap by one item.
function splitIntoRuns(items, getKey) {
  const runs = [];
  for (const item of items) {
    runs.at(-1)?.[1].push(item);
    if (runs.at(-1)?.[0] !== getKey(item)) runs.push([getKey(item), [item]]);
  }
  return runs;
}

function drawFixedPoint(point, x, y) {
  const isUncertain = point.evidence === "uncertain" || point.evidence === "kindUncertain";
  const colour = isUncertain ? "#8a95a1" : ORANGE;
  return svg(
    "g",
    { transform: `translate(${x} ${y})`, class: "fixed-point" },
    svg("circle", { r: 7.5, fill: "white" }),
    svg("circle", { r: 5.5, fill: point.stability === "stable" ? colour : "white", stroke: colour, "stroke-width": 2 }),
    point.stability === "saddle" && svg("path", { d: "M0 -5.5A5.5 5.5 0 0 0 0 5.5Z", fill: colour }),
  );
}

// A function of the one coordinate, over the data's histogram, and dashed where there are no data.
function plotCurve(view, profile, values, errors, label, height) {
  const xs = getGridPoints(view, 0);
  const lows = values.map((value, i) => value - 1.96 * (errors?.[i] ?? 0));
  const highs = values.map((value, i) => value + 1.96 * (errors?.[i] ?? 0));
  const isInDataRange = (_, i) => view.inside[i] && xs[i] >= profile.min && xs[i] <= profile.max;
  const domain = padRange(extent([0, ...lows.filter(isInDataRange), ...highs.filter(isInDataRange)]));
  if (Math.min(...lows) > 0 && !errors) domain[0] = 0;
  const plot = new Plot({ width: 860, height, x: getAxis(view, 0), y: { domain, label } });

  const parts = splitIntoRuns(range(view.gridSize), (i) => view.inside[i]);
  for (const [inside, rows] of parts) {
    if (!inside) plot.drawBand(extent(rows.map((i) => xs[i])), [domain[0], domain[0]], [domain[1], domain[1]], OUTSIDE);
  }
  if (profile.histogram.length) {
    const scale = (0.2 * (domain[1] - domain[0])) / Math.max(...profile.histogram);
    const centres = getBinCentres(profile.min, profile.max, profile.histogram.length);
    plot.drawBars(centres, profile.histogram.map((density) => domain[0] + scale * density), "#d7dde4", domain[0]);
  }
  if (errors) plot.drawBand(xs, lows, highs, BLUE, 0.22);
  plot.drawZeroLine();
  for (const [inside, rows] of parts) {
    plot.drawLine(rows.map((i) => xs[i]), rows.map((i) => values[i]), BLUE, inside ? {} : DASHED);
  }
  return plot;
}

// The view's histogram, smoothed by a Gaussian kernel, at each pixel of a square image.
function smoothHistogram(histogram, pixels) {
  const density = new Float64Array(pixels * pixels);
  const total = histogram.flat().reduce((sum, count) => sum + count, 0);
  const bandwidth = pixels * 0.085 * total ** (-1 / 5);
  const radius = Math.ceil(3.5 * bandwidth);
  const listNeighbors = (centre) => range(2 * radius + 1).map((i) => Math.round(centre) - radius + i).filter((i) => i >= 0 && i < pixels);
  const centres = getBinCentres(-0.5, pixels - 0.5, histogram.length);
  centres.forEach((y, row) => centres.forEach((x, column) => {
    const count = histogram[row][column];
    if (!count) return;
    const columns = listNeighbors(x);
    for (const j of listNeighbors(y)) {
      for (const i of columns) density[j * pixels + i] += count * Math.exp(-((i - x) ** 2 + (j - y) ** 2) / (2 * bandwidth ** 2));
    }
  }));
  return density;
}

// The density of the data, on white inside the model's support and on grey elsewhere.
function renderDensityImage(view, pixels) {
  const density = smoothHistogram(view.histogram, pixels);
  const peak = density.reduce((a, b) => Math.max(a, b)) || 1;
  const image = new ImageData(pixels, pixels);
  density.forEach((value, k) => {
    const [i, j] = [k % pixels, Math.floor(k / pixels)];
    const inside = interpolateGrid(view.inside, view.gridSize, (i + 0.5) / pixels, (j + 0.5) / pixels);
    const background = [238, 240, 243].map((grey) => grey + (255 - grey) * inside);
    const colour = [104, 163, 222].map((blue, c) => background[c] + (blue - background[c]) * (value / peak) ** 0.6);
    image.data.set([...colour, 255], 4 * ((pixels - 1 - j) * pixels + i));
  });
  const canvas = html("canvas", { width: pixels, height: pixels });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function plotPlane(view, fixedPoints, width, height) {
  const plot = new Plot({ width, height, x: getAxis(view, 0), y: getAxis(view, 1) });
  const isLarge = width > 500;
  plot.add(svg("image", { href: renderDensityImage(view, 160), width: plot.width, height: plot.height, preserveAspectRatio: "none" }));
  const colour = (isSignificant) => (isSignificant ? "#22354a" : "#b4bdc7");
  for (const line of computeStreamlines(view, plot.width, plot.height, isLarge ? 20 : 14)) {
    for (const [isSignificant, points] of splitIntoRuns(line, (point) => point.isSignificant)) {
      const path = points.map(({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
      plot.add(svg("polyline", { points: path, fill: "none", stroke: colour(isSignificant), "stroke-width": isLarge ? 1 : 0.8, class: "streamline" }));
    }
    const arrows = Math.ceil(line.length / 90);
    for (const i of range(arrows).map((a) => Math.floor(((a + 0.5) * (line.length - 1)) / arrows))) {
      const { x, y, isSignificant } = line[i];
      const angle = (Math.atan2(line[i + 1].y - y, line[i + 1].x - x) * 180) / Math.PI;
      const transform = `translate(${x.toFixed(1)} ${y.toFixed(1)}) rotate(${angle.toFixed()}) scale(${isLarge ? 1 : 0.8})`;
      plot.add(svg("path", { d: "M4 0L-4 3.2L-2.5 0L-4 -3.2Z", transform, fill: colour(isSignificant) }));
    }
  }
  for (const point of fixedPoints) {
    plot.add(drawFixedPoint(point, plot.x(point.position[view.axes[0]]), plot.y(point.position[view.axes[1]])));
  }
  return plot;
}

// The mean and range of D_kk in bins of one coordinate.
function plotDiffusion([centres, minima, means, maxima], axisName, label) {
  const x = { domain: padRange(extent(centres)), label: axisName };
  const plot = new Plot({ width: 360, height: 250, x, y: { domain: [0, 1.08 * Math.max(...maxima)], label } });
  plot.drawBand(centres, minima, maxima, BLUE, 0.22);
  plot.drawLine(centres, means, BLUE);
  return plot;
}

function makeSmallPlot(x, values, label) {
  const domain = padRange(extent([0, ...values]));
  if (Math.min(...values) >= 0) domain[0] = 0;
  return new Plot({ width: 270, height: 200, x, y: { domain, label } });
}

// `runs` holds, for each x, one value from each simulated run.
function addRuns(plot, xs, runs) {
  if (!runs) return;
  plot.drawBand(xs, runs.map((values) => Math.min(...values)), runs.map((values) => Math.max(...values)), ORANGE, 0.2);
  plot.drawLine(xs, runs.map(mean), ORANGE, { "stroke-width": 1.6 });
}

function plotHistogram(profile, runs, name) {
  const xs = getBinCentres(profile.min, profile.max, profile.histogram.length);
  const x = { domain: [profile.min, profile.max], label: name };
  const plot = makeSmallPlot(x, [...profile.histogram, ...(runs ?? []).flat()], "density");
  plot.drawBars(xs, profile.histogram, PALE_BLUE);
  addRuns(plot, xs, runs);
  return plot;
}

function plotAutocorrelation(values, runs, lag, label) {
  const xs = range(values.length).map((i) => i * lag);
  const plot = makeSmallPlot({ domain: extent(xs), label }, [...values, ...(runs ?? []).flat()], "autocorrelation");
  plot.drawZeroLine();
  addRuns(plot, xs, runs);
  plot.drawLine(xs, values, BLUE, { "stroke-width": 1.6 });
  return plot;
}

function plotResidualHistogram(densities) {
  const xs = getBinCentres(-5, 5, densities.length);
  const plot = makeSmallPlot({ domain: [-5, 5], label: "standardised residual" }, [0.4, ...densities], "density");
  plot.drawBars(xs, densities, PALE_BLUE);
  const fine = getBinCentres(-5, 5, 100);
  plot.drawLine(fine, fine.map((x) => Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI)), ORANGE, { "stroke-width": 1.6 });
  return plot;
}

function plotResidualAutocorrelation(values) {
  const lags = range(values.length).slice(1);
  const x = { domain: [0, values.length], label: "lag (steps)" };
  const plot = makeSmallPlot(x, [-0.2, 0.2, ...values.slice(1)], "residual correlation");
  plot.drawLine(x.domain, [0, 0], ORANGE, { "stroke-width": 1.6 });
  for (const lag of lags) plot.drawLine([lag, lag], [0, values[lag]], BLUE, { "stroke-width": 1.2 });
  plot.drawDots(lags, values.slice(1), BLUE, 4.5, 1);
  return plot;
}
