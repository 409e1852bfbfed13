// The section on a model's groups.

function plotGroupDrifts(view, colours) {
  const xs = getGridPoints(view, 0);
  const rows = range(view.gridSize).filter((i) => view.inside[i]);
  const select = (values) => rows.map((i) => values[i]);
  const domain = padRange(extent([0, ...model.groups.curves.flatMap(({ drift }) => select(drift))]));
  const plot = new Plot({ width: 860, height: 400, x: getAxis(view, 0), y: { domain, label: `drift of ${view.names[0]}, ${perTime}` } });
  plot.drawZeroLine();
  model.groups.curves.forEach(({ drift, errors }, g) => {
    const offset = (sign) => select(drift.map((value, i) => value + sign * 1.96 * errors[i]));
    plot.drawBand(select(xs), offset(-1), offset(1), colours[g], 0.15);
    plot.drawLine(select(xs), select(drift), colours[g]);
  });
  return plot;
}

function plotDepartureHistogram(values, label) {
  const BIN_COUNT = 30;
  const domain = padRange([values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))]);
  const counts = range(BIN_COUNT).map(() => 0);
  for (const value of values) counts[Math.floor(((value - domain[0]) / (domain[1] - domain[0])) * BIN_COUNT)] += 1;
  const plot = new Plot({ width: 364, height: 240, x: { domain, label }, y: { domain: [0, 1.06 * Math.max(...counts)], label: "groups" } });
  plot.drawBars(getBinCentres(...domain, BIN_COUNT), counts, PALE_BLUE);
  return plot;
}

function renderGroupSection() {
  const { column, curves, groups, group_test: test, group_variations: variations, group_differences: differences } = model.groups;
  const formatPValue = (value) => (value < 1e-12 ? "p < 1e−12" : `p = ${formatNumber(value, 2)}`);
  const formatDifference = ({ term, value, low, high }) => {
    const [middle, lower, upper] = [value, low, high].map((each) => formatNumber(term === "log D" ? Math.exp(each) : each));
    return [term === "log D" ? "D, as a ratio" : term, low > 0 || high < 0 ? html("strong", {}, middle) : middle, `${lower} to ${upper}`];
  };
  const formatVariation = (betweenGroups, betweenTracks) => [formatNumber(betweenGroups, 2), test.has_replicates ? formatNumber(betweenTracks, 2) : "not estimated"];
  const colours = groups.map((_, g) => `hsl(${215 + (360 * g) / groups.length} 65% 40%)`);
  const histograms = () =>
    groups[0].departures.slice(0, 12).flatMap(({ coordinate, term }, j) => {
      const values = groups.map((group) => group.departures[j].value);
      return values.some((value) => value !== values[0]) ? [renderFigure(plotDepartureHistogram(values, `departure of ${coordinate}: ${term}`), `departures-${j + 1}`)] : [];
    });
  return renderSection(
    "groups",
    "Groups",
    renderNote(
      `${formatCount(groups.length)} values of ${column}. Test of one drift for all: ${formatPValue(test.drift_p_value)}. Test of one D: ${formatPValue(test.diffusion_p_value)}. `,
      test.has_replicates ? "Both allow for the variation between a group's tracks. " : "Each group has one track, so variation between tracks counts as a difference between groups. ",
      "The plots are shrunk toward the shared law; tabulated differences are not. ",
      "The other sections show the shared law. It lacks the groups' departures, so its simulations and residuals may not match the data.",
    ),
    curves.length > 0 && [renderLegend(...groups.map(({ label }, g) => [drawStroke(colours[g]), label])), renderFigures(1, renderFigure(plotGroupDrifts(model.views[0], colours), "groups"))],
    renderTable(
      ["standard deviation", "drift, between groups", "between tracks", "log D, between groups", "between tracks"],
      variations.map((each) => [each.coordinate, ...formatVariation(each.drift_between_groups, each.drift_between_tracks), ...formatVariation(each.log_diffusion_between_groups, each.log_diffusion_between_tracks)]),
    ),
    differences.length > 0
      ? renderTable(["groups", "coordinate", "term", "difference", "95% interval"], differences.map((each) => [`${each.second} ${each.term === "log D" ? "/" : "−"} ${each.first}`, each.coordinate, ...formatDifference(each)]))
      : renderFigures(3, histograms()),
  );
}
