// Elements, numbers and axes. All text goes in as text nodes, never as markup.

const TEXT_COLOUR = "#1c2733";
const TICK_COLOUR = "#566473";
const BLUE = "#1f5fa8";
const PALE_BLUE = "#b5cfeb";
const ORANGE = "#d9661f";
const GREY = "#a9b3be";
const OUTSIDE = "#eef0f3";

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const range = (count) => Array.from({ length: count }, (_, i) => i);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const extent = (values) => [Math.min(...values), Math.max(...values)];

function padRange([low, high], fraction = 0.06) {
  const margin = fraction * (high - low) || Math.abs(high) / 2 || 1;
  return [low - margin, high + margin];
}

function formatNumber(value, digits = 3) {
  const rounded = Number(value.toPrecision(Math.min(Math.max(digits, 1), 15)));
  const isFixedNotation = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  return String(isFixedNotation ? rounded : rounded.toExponential()).replace("e+", "e").replaceAll("-", "−");
}

const getExponent = (value) => Math.floor(Math.log10(Math.abs(value)));

// Rounds `value` to the second significant digit of `error`.
function formatWithError(value, error) {
  if (!error) return [formatNumber(value, 4)];
  const decimals = 1 - getExponent(error);
  const small = (text) => html("span", { class: "error" }, ` ± ${text}`);
  if (decimals > 0 && decimals < 7) {
    return [value.toFixed(decimals).replace("-", "−"), small(error.toFixed(decimals))];
  }
  const digits = value ? getExponent(value) - getExponent(error) + 2 : 1;
  return [formatNumber(digits > 0 ? value : 0, digits), small(formatNumber(error, 2))];
}

function computeTicks([low, high], count) {
  const approximateStep = (high - low) / count;
  const power = 10 ** getExponent(approximateStep);
  const step = power * [1, 2, 5, 10].find((factor) => factor * 1.42 * power >= approximateStep);
  const first = Math.ceil(low / step - 1e-9);
  return range(Math.floor(high / step + 1e-9) - first + 1).map((i) => (first + i) * step);
}

// `x` and `y` each have a `domain` and a `label`. Marks take the data's units.
class Plot {
  constructor({ width, height, x, y }) {
    const xTicks = computeTicks(x.domain, width / 90);
    const yTicks = computeTicks(y.domain, height / 60);
    const left = Math.max(52, 30 + 7 * Math.max(...yTicks.map((tick) => formatNumber(tick, 12).length)));
    const top = 8;
    this.width = width - left - 12;
    this.height = height - top - 44;
    this.x = (value) => ((value - x.domain[0]) / (x.domain[1] - x.domain[0])) * this.width;
    this.y = (value) => ((y.domain[1] - value) / (y.domain[1] - y.domain[0])) * this.height;
    this.domains = [x.domain, y.domain];

    const size = { width: this.width, height: this.height };
    this.marks = svg("svg", size); // A nested <svg> clips its content.
    const text = (content, attributes) => svg("text", { "text-anchor": "middle", fill: TICK_COLOUR, ...attributes }, content);
    const tick = (d) => svg("path", { d, stroke: GREY });
    const label = { fill: TEXT_COLOUR, "font-size": 13 };
    this.root = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "font-size": 12, "font-family": "Helvetica, Arial, sans-serif" },
      svg("title", {}, `${y.label} against ${x.label}`),
      svg(
        "g",
        { transform: `translate(${left} ${top})` },
        this.marks,
        svg("rect", { ...size, fill: "none", stroke: GREY }),
        xTicks.map((value) => [
          tick(`M${this.x(value)} ${this.height}v4`),
          text(formatNumber(value, 12), { x: this.x(value), y: this.height + 17 }),
        ]),
        yTicks.map((value) => [
          tick(`M0 ${this.y(value)}h-4`),
          text(formatNumber(value, 12), { x: -7, y: this.y(value) + 4, "text-anchor": "end" }),
        ]),
        text(x.label, { x: this.width / 2, y: this.height + 36, ...label }),
        text(y.label, { transform: `translate(${14 - left} ${this.height / 2}) rotate(-90)`, ...label }),
      ),
    );
  }

  add(...elements) {
    populateElement(this.marks, {}, elements);
  }

  formatPath(xs, ys) {
    const clamp = (pixels) => Math.max(-1e4, Math.min(1e4, pixels)).toFixed(1);
    return xs.map((x, i) => `${i ? "L" : "M"}${clamp(this.x(x))} ${clamp(this.y(ys[i]))}`).join("");
  }

  drawLine(xs, ys, stroke, attributes = {}) {
    const style = { fill: "none", stroke, "stroke-width": 2, "stroke-linejoin": "round" };
    this.add(svg("path", { d: this.formatPath(xs, ys), ...style, ...attributes }));
  }

  drawBand(xs, lows, highs, colour, opacity = 1) {
    const d = this.formatPath([...xs, ...[...xs].reverse()], [...lows, ...[...highs].reverse()]);
    this.add(svg("path", { d: `${d}Z`, fill: colour, opacity }));
  }

  drawBars(xs, heights, colour, base = 0) {
    const half = (xs[1] - xs[0]) / 2;
    const edges = xs.flatMap((x) => [x - half, x + half]);
    this.drawBand(edges, edges.map(() => base), heights.flatMap((height) => [height, height]), colour);
  }

  drawDots(xs, ys, stroke, size, opacity) {
    const d = xs.map((x, i) => `M${this.x(x).toFixed(1)} ${this.y(ys[i]).toFixed(1)}h0`).join("");
    this.add(svg("path", { d, stroke, opacity, "stroke-width": size, "stroke-linecap": "round" }));
  }

  drawZeroLine() {
    this.drawLine(this.domains[0], [0, 0], GREY, { "stroke-width": 1 });
  }

  toFigure(fileName) {
    const source = new XMLSerializer().serializeToString(this.root);
    const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}`;
    const link = { href, download: `${fileName}.svg`, title: "Save this figure" };
    return html("figure", {}, this.root, html("a", link, "SVG"));
  }
}
