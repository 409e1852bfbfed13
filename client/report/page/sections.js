// The page, from top to bottom.

const model = JSON.parse(document.getElementById("model").textContent);
const fixedPoints = model.fixedPoints.points ?? [];

const renderNote = (...text) => html("p", { class: "note" }, text);
const renderSection = (id, title, ...content) => html("section", { id }, html("h2", {}, title), content);
const renderFigures = (columnCount, ...items) => html("div", { class: `figures of-${columnCount}` }, items);
const renderFigure = (plot, name) => plot.toFigure(`${model.id}-${name}`);
const formatCount = (value) => value.toLocaleString("en");
const formatPercent = (fraction) => `${formatNumber(100 * fraction, 2)}%`;
const formatTime = (value) => `${formatNumber(value, 4)} ${model.timeUnit}`.trim();
const perTime = model.timeUnit ? `per ${model.timeUnit}` : "per unit of time";
const renderNoWrap = (...content) => html("span", { class: "term" }, content);
const joinItems = (items, separator) => items.map((item, i) => [i > 0 && separator, item]);

function renderTable(headings, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "table" }, html("table", {}, row("th", headings), rows.map((cells) => row("td", cells))));
}

const drawSwatch = (colour) => svg("rect", { y: 2, width: 20, height: 12, fill: colour });
const drawStroke = (colour) => svg("path", { d: "M0 8h20", stroke: colour, "stroke-width": 2 });

function renderLegend(...entries) {
  const entry = ([mark, text]) => html("span", {}, svg("svg", { width: 20, height: 16 }, mark), text);
  return html("div", { class: "legend" }, entries.filter(Boolean).map(entry));
}

function renderHeader() {
  const facts = [
    ["coordinates", formatCount(model.dimension)],
    ["rows", formatCount(model.rows)],
    ["tracks", formatCount(model.tracks)],
    ["median time step", formatTime(model.step)],
    ["total duration", formatTime(model.duration)],
    model.gapRows > 0 && ["rows with gaps", formatCount(model.gapRows)],
    model.excludedSteps > 0 && ["steps excluded as gaps or outliers", formatCount(model.excludedSteps)],
    ["order", model.order],
    model.exposure > 0 && ["exposure", formatTime(model.exposure)],
    ["method", model.method],
  ];
  const warnings = model.verdicts.length;
  const { outsideFraction } = model.simulation;
  return html(
    "header",
    {},
    html("h1", {}, model.id),
    renderNote("The drift V and the diffusion D = G Gᵀ / 2 of dX = V(X) dt + G(X) dW, estimated from the data."),
    model.selection !== "" && renderNote(model.selection),
    html("dl", { class: "facts" }, facts.filter(Boolean).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
    warnings > 0 &&
      html("p", { class: "verdict" }, "Read the ", html("a", { href: "#verdicts" }, warnings > 1 ? `${warnings} verdicts` : "verdict"), " of the diagnostic tests before you rely on these figures."),
    outsideFraction > 0.5 &&
      html("p", { class: "verdict" }, html("a", { href: "#comparison" }, "Simulated runs"), ` spend ${formatPercent(outsideFraction)} of their time outside the data. Unless the data are a transient, the model does not reproduce them.`),
  );
}

function renderDriftSection() {
  if (!model.views.length) return renderSection("drift", "Drift", renderNote("The data contain no complete state, so the drift is not plotted."));
  const kinds = ["stable", "unstable", "saddle"].filter((kind) => fixedPoints.some((point) => point.stability === kind));
  const marks = kinds.map((stability) => [drawFixedPoint({ stability }, 10, 8), stability]);
  if (fixedPoints.some((point) => /ncertain/.test(point.evidence))) {
    marks.push([drawFixedPoint({ stability: "stable", evidence: "uncertain" }, 10, 8), "not established"]);
  }
  const outside = model.views.some((view) => view.inside.includes(0)) && [drawSwatch(OUTSIDE), "outside the data"];
  const noErrors = !model.hasErrors && renderNote("This method gives no standard errors.");
  const [view] = model.views;

  if (model.dimension === 1) {
    const plot = plotCurve(view, model.profiles[0], view.drift[0], view.errors[0], `drift of ${view.names[0]}, ${perTime}`, 440);
    plot.add(fixedPoints.map((point) => drawFixedPoint(point, plot.x(point.position[0]), plot.y(0))));
    const band = model.hasErrors && [drawSwatch("#cedcec"), "95% interval"];
    return renderSection("drift", "Drift", noErrors, renderReferenceNote(), renderLegend([drawStroke(BLUE), "drift"], band, [drawSwatch("#d7dde4"), "histogram of the data"], outside, ...marks), renderFigures(1, renderFigure(plot, "drift")));
  }
  const isSinglePlot = model.views.length === 1;
  const plane = (each) => renderFigure(plotPlane(each, fixedPoints, isSinglePlot ? 860 : 364, isSinglePlot ? 660 : 350), `drift-${each.axes.map((k) => k + 1).join("-")}`);
  return renderSection(
    "drift",
    "Drift",
    noErrors,
    renderReferenceNote(),
    !model.hasSample && renderNote("The server withholds the sample of the data from this token, so their density is not shown. Slices, diffusion plots and simulated runs use synthetic states in the model's support."),
    model.dimension > 2 &&
      renderNote(
        model.dimension > 3 && "The most strongly coupled pairs. ",
        "In each slice, the other coordinates are set to their conditional mean. Where their distribution is bimodal, that mean may lie outside the data. Fixed points are projected, so they need not lie in the slice.",
      ),
    renderLegend([drawStroke("#22354a"), "streamlines"], model.hasErrors && [drawStroke("#b4bdc7"), "within two standard errors of zero"], model.hasSample && [drawSwatch("#8fbbe6"), "density of the data"], outside, ...marks),
    renderFigures(isSinglePlot ? 1 : 3, model.views.map(plane)),
  );
}

function renderFixedPointSection() {
  const EVIDENCE = {
    established: "yes",
    kindUncertain: "it exists; stability undetermined",
    uncertain: "no: it may not exist",
    unknown: "no standard errors",
  };
  const MAX_LISTED = 6;
  const first = (items) => joinItems(items.length > MAX_LISTED ? [...items.slice(0, MAX_LISTED), "…"] : items, ", ");
  const kind = ({ stability, spiral }) => {
    if (stability === "saddle") return spiral ? "saddle spiral" : "saddle";
    return model.dimension === 1 ? stability : `${stability} ${spiral ? "spiral" : "node"}`;
  };
  const eigenvalue = ([real, imaginary, realError, imaginaryError]) =>
    renderNoWrap(imaginary > 0 ? ["(", formatWithError(real, realError), ") ± (", formatWithError(imaginary, imaginaryError), ")i"] : formatWithError(real, realError));
  const timeUnit = model.timeUnit ? ` (${model.timeUnit})` : "";
  const hasSpiral = fixedPoints.some((point) => point.spiral);
  const rows = fixedPoints.map((point) => [
    renderNoWrap(kind(point)),
    first(point.position.map((value, k) => renderNoWrap(`${model.names[k]} = `, formatWithError(value, point.errors[k])))),
    first(point.eigenvalues.filter(([, imaginary]) => imaginary >= 0).map(eigenvalue)),
    formatInterval(point.relaxationTime),
    ...(hasSpiral ? [formatInterval(point.period)] : []),
    EVIDENCE[point.evidence],
  ]);
  const headings = ["kind", model.hasErrors ? "position ± standard error" : "position", `eigenvalues, ${perTime}`, `relaxation time${timeUnit}`, ...(hasSpiral ? [`period${timeUnit}`] : []), "established"];
  const none = model.fixedPoints.error ? `Not computed: ${model.fixedPoints.error}.` : "None was found inside the data.";
  return renderSection("fixed-points", "Fixed points", renderReferenceNote(), rows.length ? renderTable(headings, rows) : renderNote(none));
}

function renderDiffusionSection() {
  const label = (name) => `D of ${name}, ${perTime}`;
  const { curves, mean: matrix } = model.diffusion;
  const hasMeasurementNoise = model.equations.some((equation) => equation.measurementVariance > 0);
  const coloredEquations = model.equations.filter((equation) => equation.coloredVariance > 0);
  const rows = model.equations.map((equation) => [
    equation.subject,
    formatWithError(equation.meanDiffusion, equation.meanDiffusionError),
    equation.varyingDiffusion ? "yes" : "no",
    ...(hasMeasurementNoise ? [equation.measurementVariance > 0 ? formatWithError(equation.measurementVariance, equation.measurementError) : "none found"] : []),
  ]);
  const correlations = matrix.flatMap((column, i) =>
    column.slice(0, i).map((value, j) => [j, i, value / Math.sqrt(matrix[i][i]) / Math.sqrt(matrix[j][j])]),
  ).filter(([, , value]) => Math.abs(value) > 4 / Math.sqrt(model.rows)).sort((a, b) => Math.abs(b[2]) - Math.abs(a[2]));
  const hasVaryingCorrelation = model.equations.some((equation) => equation.varyingCorrelation);
  const [view] = model.views;
  return renderSection(
    "diffusion",
    "Diffusion",
    renderNote("D = G Gᵀ / 2: in a short time dt, noise adds the variance 2 D dt."),
    renderTable(["", `mean D, ${perTime}`, "depends on the state", ...(hasMeasurementNoise ? ["variance of measurement noise"] : [])], rows),
    coloredEquations.map((equation) =>
      renderNote(`Colored noise adds to d ${equation.subject} / dt, beside D: variance ${formatNumber(equation.coloredVariance)}, correlation time ${formatTime(equation.correlationTime)}.`),
    ),
    model.equations.filter(({ jumps }) => jumps).map(({ subject, jumps }) => {
      const [rate, mean, sd] = [jumps.rate, jumps.meanSize, jumps.sizeSd].map(([value, error]) => `${formatNumber(value)} ± ${formatNumber(error, 2)}`);
      const scaling = jumps.referenceDiffusion > 0 ? ` The sizes are multiplied by √(D / ${formatNumber(jumps.referenceDiffusion)}).` : "";
      return renderNote(`Jumps add to ${subject}, beside D: rate ${rate} ${perTime}, mean size ${mean}, standard deviation of the sizes ${sd}.${scaling}`);
    }),
    hasVaryingCorrelation && renderNote("The correlations between the noises depend on the state."),
    !hasVaryingCorrelation && correlations.length > 0 &&
      renderNote("Strongest correlations between the noises: ", joinItems(correlations.slice(0, 6).map(([i, j, value]) => `${model.names[i]} and ${model.names[j]}, ${formatNumber(value, 2)}`), "; "), "."),
    model.dimension === 1 && curves.length > 0 && renderReferenceNote(),
    model.dimension === 1 && curves.length
      ? renderFigures(1, renderFigure(plotCurve(view, model.profiles[0], view.diffusion[0], null, label(view.names[0]), 280), "diffusion"))
      : [
          curves.length > 0 && renderLegend([drawStroke(BLUE), "mean in each bin"], [drawSwatch("#cedcec"), "range in each bin"]),
          renderFigures(3, curves.slice(0, model.shared ? 3 : 12).map(({ coordinate, axis, bins }) => renderFigure(plotDiffusion(bins, model.names[axis], label(model.names[coordinate])), `diffusion-${coordinate + 1}`))),
        ],
  );
}

const renderExpression = (text) => text.replaceAll(/\*\*?/g, (match) => (match === "*" ? "·" : "^")).split(/\^([\w.]+)/).map((part, i) => (i % 2 ? html("sup", {}, part) : part));
const renderParameter = ({ name, value, error }) => renderNoWrap(name, " = ", value < 0 && "−", formatWithError(Math.abs(value), error));

function renderTerms(terms) {
  const sum = terms.map(({ term, value, error }, i) =>
    renderNoWrap(value < 0 ? "− " : i > 0 && "+ ", "(", formatWithError(Math.abs(value), error), ")", term !== "1" && [" ", renderExpression(term.replace(/^1\//, "/ "))]),
  );
  const parameters = terms.flatMap((term) => term.parameters).map(renderParameter);
  return [joinItems(sum, " "), parameters.length > 0 && [", with ", joinItems(parameters, ", ")]];
}

function renderFormula(equation) {
  if (equation.givenDrift) return renderExpression(equation.givenDrift);
  if (!equation.closedForm) {
    return equation.inputs.length ? `a smooth function of ${equation.inputs.join(", ")}, with no closed form` : "no closed form";
  }
  return equation.terms.length ? renderTerms(equation.terms) : "0 (no term is significantly different from zero)";
}

function renderDiffusionFormulas() {
  const rows = model.equations
    .filter((equation) => equation.givenAmplitude || equation.diffusionTerms.length)
    .map(({ subject, givenAmplitude, diffusionTerms }) => [
      renderNoWrap(`D of ${subject} =`),
      givenAmplitude ? ["G² / 2, with G = ", renderExpression(givenAmplitude)] : renderTerms(diffusionTerms),
    ]);
  return rows.length > 0 && renderTable(["", "diffusion"], rows);
}

function renderGivenForm({ parameters, logLikelihood, freeLogLikelihood, pValue }) {
  return [
    html("p", {}, joinItems(parameters.map(renderParameter), ", ")),
    renderNote(`Log-likelihood: ${logLikelihood.toFixed(2)}, and ${freeLogLikelihood.toFixed(2)} for the free form. Test of the given form against the free one: p = ${pValue.toPrecision(2)}.`),
  ];
}

function renderEquationSection() {
  const positionCount = model.order === 2 ? model.dimension / 2 : 0;
  const rows = model.equations.map((equation, k) => [
    renderNoWrap(model.shared ? `${equation.subject}:` : `d ${equation.subject} / dt =`),
    k < positionCount ? model.names[positionCount + k] : renderFormula(equation),
    ...(model.hasErrors ? [equation.relativeError < 1 ? formatPercent(equation.relativeError) : "100% or more"] : []),
  ]);
  return renderSection("equations", "Equations", renderTable(["", "drift", ...(model.hasErrors ? ["estimated error"] : [])], rows), renderDiffusionFormulas(), model.form !== null && renderGivenForm(model.form));
}

function renderVerdictSection() {
  const none = model.method === "paper" ? "This method has no diagnostic tests." : "No diagnostic test rejected the model's assumptions.";
  const verdicts = model.verdicts.map((message) => html("p", { class: "verdict" }, message));
  return renderSection("verdicts", "Verdicts of the diagnostic tests", verdicts.length ? verdicts : renderNote(none));
}

function renderComparisonSection() {
  const { simulation } = model;
  const rows = model.profiles.map((profile, k) => {
    const runs = simulation.coordinates?.[k] ?? {};
    const lag = model.timeUnit ? `lag (${model.timeUnit})` : "lag";
    return [
      model.dimension > 1 && html("h3", {}, model.names[k]),
      renderFigures(
        4,
        profile.histogram.length > 1 && renderFigure(plotHistogram(profile, runs.histogram, model.names[k]), `histogram-${k + 1}`),
        profile.autocorrelation.length > 1 && renderFigure(plotAutocorrelation(profile.autocorrelation, runs.autocorrelation, model.lag, lag), `autocorrelation-${k + 1}`),
        profile.residuals.length > 1 && renderFigure(plotResidualHistogram(profile.residuals), `residuals-${k + 1}`),
        profile.residualAutocorrelation.length > 1 && renderFigure(plotResidualAutocorrelation(profile.residualAutocorrelation), `residual-correlation-${k + 1}`),
      ),
    ];
  });
  return renderSection(
    "comparison",
    "Comparison of data and simulation",
    simulation.error
      ? renderNote(`Not simulated: ${simulation.error}.`)
      : renderNote(
          `${simulation.runs} simulated runs of length ${formatTime(simulation.duration)}, started in the support of the data, with any measurement noise added. `,
          simulation.outsideFraction > 0.02 && `They spent ${formatPercent(simulation.outsideFraction)} of their time outside the data. `,
          "A residual is an observation minus its prediction from the rows before it, in standard deviations; under the model, residuals are normal and uncorrelated.",
          rows.length < model.dimension && ` These are the first ${rows.length} coordinates.`,
        ),
    rows.length > 0 && renderLegend([drawSwatch(PALE_BLUE), "data"], [drawStroke(ORANGE), "model"], !simulation.error && [drawSwatch("#f7e0d2"), "range of the runs"]),
    rows,
  );
}

document.title = `${model.id}: Driftfield report`;
document.body.append(
  renderHeader(),
  html("main", {}, model.groups && renderGroupSection(), renderDriftSection(), renderFixedPointSection(), renderLandscapeSection(), renderDiffusionSection(), renderCovariateSection(), renderEquationSection(), renderVerdictSection(), renderComparisonSection(), renderMarkovSection()),
  html("footer", {}, `Driftfield, model ${model.id}, version ${model.version}.`),
);
