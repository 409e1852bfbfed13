// The section on covariates, seasons and trends. sections.js calls it.

const MAX_COVARIATE_PLOTS = 3; // Coordinates, for each kind of plot.

function describeCovariate({ name, isTime, period }) {
  if (!isTime) return `Covariate ${name}`;
  return period > 0 ? `Season of period ${formatNumber(period, 7)}` : "Trend";
}

const getCovariateAxis = (covariate) => ({
  domain: extent(covariate.values),
  label: covariate.isTime && covariate.period > 0 ? `${covariate.name} modulo the period` : covariate.name,
});

function plotCovariateCurve(covariate, values, errors, label) {
  const [lows, highs] = [-1.96, 1.96].map((z) => values.map((value, i) => value + z * (errors?.[i] ?? 0)));
  const plot = new Plot({ width: 360, height: 250, x: getCovariateAxis(covariate), y: { domain: padRange(extent([0, ...lows, ...highs])), label } });
  if (errors) plot.drawBand(covariate.values, lows, highs, BLUE, 0.22);
  plot.drawZeroLine();
  plot.drawLine(covariate.values, values, BLUE);
  return plot;
}

// A mark and an interval for each fixed point. `getEstimate` gives [value, low, high].
function plotScan(covariate, points, getEstimate, label, includedValues = []) {
  const estimates = points.map(getEstimate);
  const [min, max] = padRange(extent([...includedValues, ...estimates.map(([value]) => value)]), 0.15);
  // Near a fold the intervals grow without bound, so each may widen the axis only by its length.
  const ends = estimates.flat().map((end) => Math.min(Math.max(end, 2 * min - max), 2 * max - min));
  const plot = new Plot({ width: 360, height: 250, x: getCovariateAxis(covariate), y: { domain: extent([min, max, ...ends]), label } });
  if (includedValues.includes(0)) plot.drawZeroLine();
  points.forEach((point, i) => {
    const [value, low, high] = estimates[i];
    const colour = point.stability === "stable" ? BLUE : ORANGE;
    plot.drawLine([point.value, point.value], [low, high], colour, { "stroke-width": 7, opacity: 0.22 });
    plot.drawDots([point.value], [value], colour, 4.5, 1);
  });
  return plot;
}

function renderCovariate(covariate, index) {
  const findAffected = (key) => range(model.equations.length).filter((k) => model.equations[k][key].includes(covariate.name));
  const [drifts, diffusions] = [findAffected("inputs"), findAffected("diffusionInputs")];
  const effects = [...drifts.map((k) => `the drift of ${model.names[k]}`), ...diffusions.map((k) => `D of ${model.names[k]}`)];
  const points = drifts.length ? covariate.fixedPoints : [];
  const stablePoints = points.filter((point) => point.stability === "stable");
  const positions = range(points.length ? Math.min(model.dimension / model.order, MAX_COVARIATE_PLOTS) : 0);
  const getPosition = (k) => (point) => [0, -1.96, 1.96].map((z) => point.position[k] + z * point.errors[k]);
  const plots = [
    ...drifts.slice(0, MAX_COVARIATE_PLOTS).map((k) => [`drift-${k + 1}`, plotCovariateCurve(covariate, covariate.drift[k], covariate.errors[k], `mean drift of ${model.names[k]}`)]),
    ...diffusions.slice(0, MAX_COVARIATE_PLOTS).map((k) => [`diffusion-${k + 1}`, plotCovariateCurve(covariate, covariate.diffusion[k], null, `mean D of ${model.names[k]}`)]),
    ...positions.map((k) => [`fixed-points-${k + 1}`, plotScan(covariate, points, getPosition(k), `${model.names[k]} at the fixed points`)]),
    ...(stablePoints.length ? [["restoring-rate", plotScan(covariate, stablePoints, (point) => point.restoringRate, `restoring rate, ${perTime}`, [0])]] : []),
  ];
  const subject = covariate.isTime ? "The time" : "It";
  return [
    html("h3", {}, describeCovariate(covariate)),
    renderNote(effects.length ? `${subject} acts on ${effects.join(", ")}.` : `${subject} has no significant effect.`),
    renderFigures(3, plots.map(([name, plot]) => renderFigure(plot, `covariate-${index + 1}-${name}`))),
  ];
}

// The values at which the other sections hold the covariates.
function renderReferenceNote() {
  const values = new Set(model.covariates.map(({ name, reference }) => `${name} = ${formatNumber(reference, 6)}`));
  return values.size > 0 && renderNote(`At ${[...values].join(", ")}.`);
}

function renderCovariateSection() {
  if (!model.covariates.length) return null;
  return renderSection(
    "covariates",
    "Covariates",
    renderNote("Means are over the states of the data. The fixed points are those with the covariate held at each value. A restoring rate that falls toward zero warns of a tipping point."),
    renderLegend([drawStroke(BLUE), "estimate, or stable point"], [drawStroke(ORANGE), "unstable point or saddle"], [drawSwatch("#cedcec"), "95% interval"]),
    model.covariates.map(renderCovariate),
  );
}
