#include "client/report/field_views.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "client/report/covariate_views.h"

namespace driftfield::report {
namespace {

constexpr Index kLinePoints = 400;
constexpr Index kMaxPlanes = 6;
constexpr Index kMaxRequestValues = 4'000'000;
constexpr Index kHistogramBins = 48;  // Along each axis of a plane.
constexpr Index kDiffusionBins = 24;

// The range of coordinate `k` in `states`, without outliers, plus a margin.
std::pair<double, double> ComputePlotRange(const Description& description, const Rows& states,
                                           Index k) {
  Vector values = states.col(k);
  std::sort(values.begin(), values.end());
  const Index tail_count = values.size() / 100;
  const double central_range = values[values.size() - 1 - tail_count] - values[tail_count];
  double low = std::max(values[0], values[tail_count] - central_range / 2);
  double high = std::min(values[values.size() - 1],
                         values[values.size() - 1 - tail_count] + central_range / 2);
  const double period = description.system.coordinates[k].period;
  if (period > 0 && high - low > 0.85 * period) {
    low = std::round(((low + high) - period) / period) * period / 2;
    return {low, low + period};
  }
  const double margin = high > low ? 0.08 * (high - low) : 1;
  return RoundOutward(low - margin, high + margin, 0.02);
}

// The most strongly coupled pairs, preferring those with a coordinate that is not yet shown.
std::vector<std::vector<Index>> ChoosePlanes(const Client& client, const ModelInfo& model,
                                             const Rows& reference_states) {
  const Index d = model.dimension;
  if (d == 1) return {{0}};
  if (d == 2) return {{0, 1}};
  if (d == 3) return {{0, 1}, {0, 2}, {1, 2}};
  const Rows states = SubsampleRows(reference_states, std::min<Index>(64, 100'000 / d));
  const Structure& structure = model.description.system.structure;
  const Vector ranges =
      (states.colwise().maxCoeff() - states.colwise().minCoeff()).cwiseMax(1e-300);
  const Vector jacobian_norms =
      client.Evaluate(model.id, states, {.jacobians = true}).jacobians.colwise().norm();
  std::map<std::vector<Index>, double> strengths{{{0, 1}, 0}};
  for (Index i = 0, entry = 0; i < std::min<Index>(d, 40); ++i) {
    const Index inputs = structure.empty() ? d : std::ssize(structure.inputs[i]);
    for (Index k = 0; k < inputs; ++k, ++entry) {
      const Index j = structure.empty() ? k : structure.inputs[i][k];
      if (i != j)
        strengths[{std::min(i, j), std::max(i, j)}] +=
            jacobian_norms[entry] * ranges[j] / ranges[i];
    }
  }
  std::vector<std::vector<Index>> planes;
  std::vector<int> plane_counts(d);
  const auto score = [&](const auto& pair) {
    return pair.second / (1 + 2 * (plane_counts[pair.first[0]] + plane_counts[pair.first[1]]));
  };
  while (std::ssize(planes) < (d <= 200 ? kMaxPlanes : 1) && !strengths.empty()) {
    const auto best =
        std::max_element(strengths.begin(), strengths.end(),
                         [&](const auto& a, const auto& b) { return score(a) < score(b); });
    planes.push_back(best->first);
    for (const Index k : best->first) ++plane_counts[k];
    strengths.erase(best);
  }
  std::sort(planes.begin(), planes.end());
  return planes;
}

// Sets the coordinates that the view does not show to their kernel-weighted mean over `states`. A
// planar slice would miss most of the data.
void SetHiddenCoordinates(const Description& description, const Rows& states, const FieldView& view,
                          Rows& points) {
  constexpr double kBandwidth = 0.07;  // As a fraction of each axis.
  const Index d = points.cols();
  Rows sample = SubsampleRows(states, std::min<Index>(1000, 200'000 / d));
  const Matrix shown = sample(Eigen::all, view.axes);
  std::vector<Index> angles;
  for (Index k = 0; k < d; ++k) {
    if (description.system.coordinates[k].period > 0) angles.push_back(k);
  }
  const auto units_per_radian = [&](Index k) {
    return description.system.coordinates[k].period / (2 * std::numbers::pi);
  };
  Matrix sines(sample.rows(), angles.size());
  for (Index a = 0; a < sines.cols(); ++a) {
    sample.col(angles[a]) /= units_per_radian(angles[a]);
    sines.col(a) = sample.col(angles[a]).array().sin();
    sample.col(angles[a]) = sample.col(angles[a]).array().cos();
  }
  const Eigen::RowVectorXd widths = kBandwidth * (view.max - view.min);
  for (auto point : points.rowwise()) {
    const Eigen::RowVectorXd position = point(view.axes);
    const Eigen::ArrayXd distances =
        ((shown.rowwise() - position).array().rowwise() / widths.array()).square().rowwise().sum();
    const Eigen::RowVectorXd weights = ((distances.minCoeff() - distances) / 2).max(-100).exp();
    point = weights * sample / weights.sum();
    for (Index a = 0; a < sines.cols(); ++a) {
      const double sine = weights.dot(sines.col(a)) / weights.sum();
      point[angles[a]] = units_per_radian(angles[a]) * std::atan2(sine, point[angles[a]]);
    }
    point(view.axes) = position;
  }
}

Matrix ComputePlaneHistogram(const Rows& sample, const FieldView& view) {
  Matrix counts = Matrix::Zero(kHistogramBins, kHistogramBins);
  for (const auto& state : sample.rowwise()) {
    const auto find_bin = [&](Index a) {
      return kHistogramBins * (state[view.axes[a]] - view.min[a]) / (view.max[a] - view.min[a]);
    };
    const double x = find_bin(0), y = find_bin(1);
    if (x >= 0 && y >= 0 && x < kHistogramBins && y < kHistogramBins) {
      ++counts(static_cast<Index>(x), static_cast<Index>(y));
    }
  }
  return counts;
}

// The sum of the absolute differences of `values`, in the order of `positions`.
double ComputeTotalVariation(const Vector& positions, const Vector& values) {
  std::vector<Index> order(positions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return positions[i]; });
  double sum = 0;
  for (std::size_t i = 1; i < order.size(); ++i)
    sum += std::abs(values[order[i]] - values[order[i - 1]]);
  return sum;
}

// Returns DiffusionCurve::bins.
Matrix BinValues(const Vector& positions, const Vector& values) {
  const double min = positions.minCoeff();
  const double bin_width = std::max((positions.maxCoeff() - min) / kDiffusionBins, 1e-300);
  std::map<double, std::vector<Index>> rows_by_bin;
  for (Index i = 0; i < values.size(); ++i) {
    rows_by_bin[std::floor((positions[i] - min) / bin_width)].push_back(i);
  }
  Matrix bins(rows_by_bin.size(), 4);
  for (Index row = 0; const auto& [bin, rows] : rows_by_bin) {
    const Vector members = values(rows);
    bins.row(row++) << positions(rows).mean(), members.minCoeff(), members.mean(),
        members.maxCoeff();
  }
  return bins;
}

FieldView ComputeFieldView(const Client& client, const ModelInfo& model, const Rows& states,
                           const std::vector<Index>& axes) {
  const Description& description = model.description;
  const Index d = model.dimension;
  const auto max_grid_size =
      static_cast<Index>(std::sqrt(kMaxRequestValues / static_cast<double>(d)));
  const Index grid_size =
      d == 1 ? kLinePoints : std::clamp<Index>(max_grid_size, 4, d == 2 ? 80 : 56);
  FieldView view{axes, Vector(axes.size()), Vector(axes.size()), grid_size};
  Rows points(d == 1 ? grid_size : grid_size * grid_size, d);
  for (Index a = 0; a < std::ssize(axes); ++a) {
    std::tie(view.min[a], view.max[a]) = ComputePlotRange(description, states, axes[a]);
    const Vector grid = Vector::LinSpaced(grid_size, view.min[a], view.max[a]);
    for (Index row = 0; row < points.rows(); ++row) {
      points(row, axes[a]) = grid[a == 0 ? row % grid_size : row / grid_size];
    }
  }
  if (d > 2) SetHiddenCoordinates(description, states.leftCols(d), view, points);
  points.conservativeResize(Eigen::NoChange, states.cols());
  points.rightCols(states.cols() - d).rowwise() =
      ChooseReferenceCovariates(description, states).transpose();
  if (d > 1 && description.sample.rows() > 0) {
    view.histogram = ComputePlaneHistogram(description.sample, view);
  }

  Evaluation field = client.Evaluate(
      model.id, points, {.standard_errors = description.has_standard_errors, .diffusion = d == 1});
  view.drift = field.drift(Eigen::all, axes);
  if (description.has_standard_errors)
    view.standard_errors = field.standard_errors(Eigen::all, axes);
  view.diffusion = std::move(field.diffusion);
  view.inside = std::move(field.inside);
  return view;
}

}  // namespace

Rows SubsampleRows(const Rows& sample, Index rows) {
  return sample(Eigen::seq(0, Eigen::last, (sample.rows() - 1) / std::max<Index>(rows, 1) + 1),
                Eigen::all);
}

std::pair<double, double> RoundOutward(double min, double max, double fraction) {
  const double length = max > min ? max - min : std::max(std::abs(max), 1.0);
  const double unit = std::pow(10, std::floor(std::log10(fraction * length)));
  return {unit * (std::ceil(min / unit) - 1), unit * (std::floor(max / unit) + 1)};
}

std::vector<FieldView> ComputeFieldViews(const Client& client, const ModelInfo& model,
                                         const Rows& states) {
  std::vector<FieldView> views;
  if (states.rows() == 0) return views;
  for (const auto& axes : ChoosePlanes(client, model, states)) {
    views.push_back(ComputeFieldView(client, model, states, axes));
  }
  return views;
}

DiffusionView ComputeDiffusionView(const Client& client, const ModelInfo& model, const Rows& states,
                                   Index coordinate_count) {
  DiffusionView view;
  const Index d = model.dimension;
  if (states.rows() == 0) return view;
  const Rows points = SubsampleRows(states, std::min<Index>(1000, kMaxRequestValues / d));
  const Rows diffusion = client.Evaluate(model.id, points, {.diffusion = true}).diffusion;
  const bool is_full_matrix = model.description.system.structure.empty();
  if (is_full_matrix) view.mean = diffusion.colwise().mean().reshaped(d, d);

  for (Index k = 0; k < coordinate_count; ++k) {
    const Vector values = diffusion.col(is_full_matrix ? k * (d + 1) : k);
    if (values.maxCoeff() <= 1.001 * values.minCoeff()) continue;
    Vector variations(coordinate_count);
    for (Index axis = 0; axis < coordinate_count; ++axis) {
      variations[axis] = ComputeTotalVariation(points.col(axis), values);
    }
    Index axis = 0;
    variations.minCoeff(&axis);
    view.curves.push_back({k, axis, BinValues(points.col(axis), values)});
  }
  return view;
}

}  // namespace driftfield::report
