// Evenly spaced streamlines of a view, in a plot's pixels, after Jobard and Lefer (1997).

// Interpolates bilinearly in a view's grid of values. `u` and `v` run from 0 to 1.
function interpolateGrid(values, gridSize, u, v) {
  const [column, row] = [u, v].map((t) => Math.max(0, Math.min(gridSize - 1.000001, t * (gridSize - 1))));
  const [i, j] = [Math.floor(column), Math.floor(row)];
  const interpolateRow = (k) => values[k] + (column - i) * (values[k + 1] - values[k]);
  const below = interpolateRow(j * gridSize + i);
  return below + (row - j) * (interpolateRow((j + 1) * gridSize + i) - below);
}

// Each line is a list of {x, y, isSignificant}, which is false where the drift is within two
// standard errors of zero. Lines end at the boundary of the model's support.
function computeStreamlines(view, width, height, spacing) {
  const STEP = 2;
  const interpolateAt = (values, x, y) => interpolateGrid(values, view.gridSize, x / width, 1 - y / height);
  const getDirection = (x, y) => {
    const dx = (interpolateAt(view.drift[0], x, y) * width) / (view.max[0] - view.min[0]);
    const dy = (-interpolateAt(view.drift[1], x, y) * height) / (view.max[1] - view.min[1]);
    return [dx / Math.hypot(dx, dy), dy / Math.hypot(dx, dy)];
  };
  const isSignificant = (x, y) =>
    !view.errors.length ||
    [0, 1].some((a) => Math.abs(interpolateAt(view.drift[a], x, y)) > 2 * interpolateAt(view.errors[a], x, y));

  const cells = new Map();
  const getCellKey = (x, y) => Math.floor(x / spacing) * 4096 + Math.floor(y / spacing);
  const neighborOffsets = [-4096, 0, 4096].flatMap((column) => [column - 1, column, column + 1]);
  // The distance test skips a line's own recent points, but not those of its previous revolution.
  const isFree = ({ x, y, line, order }, minDistance) =>
    x >= 0 && y >= 0 && x <= width && y <= height && interpolateAt(view.inside, x, y) > 0.5 &&
    neighborOffsets.every((offset) =>
      (cells.get(getCellKey(x, y) + offset) ?? []).every(
        (other) =>
          Math.hypot(other.x - x, other.y - y) >= minDistance ||
          (other.line === line && Math.abs(other.order - order) * STEP < 2 * spacing),
      ),
    );

  function traceLine(seed, direction, line) {
    let { x, y } = seed;
    for (let order = direction > 0 ? 0 : -1; ; order += direction) {
      if (order !== 0) {
        const first = getDirection(x, y);
        const second = getDirection(x + (direction * STEP * first[0]) / 2, y + (direction * STEP * first[1]) / 2);
        if (!(first[0] * second[0] + first[1] * second[1] > 0.7)) return; // At a fixed point.
        x += direction * STEP * second[0];
        y += direction * STEP * second[1];
      }
      const point = { x, y, line, order, isSignificant: isSignificant(x, y) };
      if (!isFree(point, 0.45 * spacing)) return;
      cells.set(getCellKey(x, y), [...(cells.get(getCellKey(x, y)) ?? []), point]);
      direction > 0 ? line.push(point) : line.unshift(point);
    }
  }

  const lines = [];
  const count = Math.ceil((2 * width) / spacing);
  const seeds = range(count * count)
    .map((k) => ({ x: ((k % count) + 0.5) / count * width, y: (Math.floor(k / count) + 0.5) / count * height }))
    .sort((a, b) => Math.hypot(b.x - width / 2, b.y - height / 2) - Math.hypot(a.x - width / 2, a.y - height / 2));
  while (seeds.length) {
    const seed = seeds.pop();
    if (!isFree(seed, 0.95 * spacing)) continue;
    const line = [];
    traceLine(seed, 1, line);
    traceLine(seed, -1, line);
    if (line.length * STEP < spacing) continue;
    lines.push(line);
    for (let i = 0; i < line.length; i += 3) {
      const [dx, dy] = getDirection(line[i].x, line[i].y);
      for (const offset of [spacing, -spacing]) seeds.push({ x: line[i].x - offset * dy, y: line[i].y + offset * dx });
    }
  }
  return lines;
}
