#include "core/estimation/diffusion_matrix/noise_sample.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/model/diffusion_matrix.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {
namespace {

NoiseSample SampleChunkNoise(const SdeIterate& iterate, const CoordinateBounds& outlier_bounds,
                             const Chunk& chunk) {
  const Residuals residuals = ComputeResiduals(iterate, outlier_bounds, chunk);
  const Matrix& innovations = residuals.GetDiffusiveInnovations();
  const Eigen::ArrayX<bool> is_used =
      residuals.weights.rowwise().minCoeff().array() > 0 && innovations.col(0).array() != 0;
  std::vector<Index> rows;
  for (Index row = 0; row < residuals.row_count; ++row) {
    if (is_used[row]) rows.push_back(row);
  }
  if (rows.empty()) return {};
  Matrix points = residuals.evaluation_points(rows, Eigen::all);
  const std::vector<Site>& sites = iterate.units.front().sites;
  NoiseSample sample{.start_features = iterate.ComputeFeatures(0, sites, points),
                     .innovations = innovations(rows, Eigen::all)};
  sample.noises = sample.innovations.cwiseProduct(iterate.ComputeDiffusion(points).cwiseSqrt());
  points.leftCols(innovations.cols()) +=
      (chunk.steps(rows) / 2).cwiseSqrt().asDiagonal() * sample.noises;
  sample.midpoint_features = iterate.ComputeFeatures(0, sites, points);
  return sample;
}

}  // namespace

NoiseSample CollectNoiseSample(const IterationContext& context, const SdeIterate& iterate,
                               Index max_chunk_count) {
  const std::vector<Index> indices = SampleChunkIndices(context.plan.dataset, max_chunk_count);
  std::vector<NoiseSample> parts(indices.size());
  tbb::parallel_for(std::size_t{0}, parts.size(), [&](std::size_t i) {
    context.checkpoint();
    parts[i] = SampleChunkNoise(iterate, context.plan.outlier_bounds,
                                *context.plan.dataset.chunk(indices[i]));
  });
  std::erase_if(parts, [](const NoiseSample& part) { return part.size() == 0; });
  Index row_count = 0;
  for (const NoiseSample& part : parts) row_count += part.size();
  NoiseSample sample;
  for (const auto member : {&NoiseSample::start_features, &NoiseSample::midpoint_features,
                            &NoiseSample::innovations, &NoiseSample::noises}) {
    Index first = 0;
    for (const NoiseSample& part : parts) {
      (sample.*member).resize(row_count, (part.*member).cols());
      (sample.*member).middleRows(first, part.size()) = part.*member;
      first += part.size();
    }
  }
  return sample;
}

std::vector<std::vector<Index>> GroupRowsByCell(const Matrix& features, Index min_row_count,
                                                int max_depth) {
  constexpr Index kPartitionRowsPerCell = 16;
  const int depth =
      std::min(std::ilogb(std::max<Index>(features.rows() / min_row_count, 1)), max_depth);
  const Index stride = std::max<Index>((features.rows() >> depth) / kPartitionRowsPerCell, 1);
  const KdPartition partition(features(Eigen::seq(0, Eigen::last, stride), Eigen::all), depth);
  std::vector<std::vector<Index>> groups(partition.size());
  Index row = 0;
  for (const int cell : partition.Locate(features)) groups[cell].push_back(row++);
  std::erase_if(groups, [](const std::vector<Index>& rows) { return rows.empty(); });
  return groups;
}

Matrix ApplyToEigenvalues(const Matrix& a, double (*function)(double)) {
  const Matrix axes = ComputePrincipalAxes(a);
  const Vector values = axes.cwiseProduct(a.lazyProduct(axes)).colwise().sum().unaryExpr(function);
  return (axes * values.asDiagonal()).lazyProduct(axes.transpose());
}

DiffusionMatrix MakeDiffusionMatrix(Field log_scales, const Matrix& covariance) {
  const Matrix logarithm =
      ApplyToEigenvalues(covariance, [](double value) { return std::log(std::max(value, 1e-6)); });
  const Index m = covariance.rows();
  Vector entries(m * (m + 1) / 2);
  for (Index i = 0; i < m * m; ++i) entries[GetTriangleIndex(i / m, i % m)] = logarithm(i);
  return {std::move(log_scales), MakeConstantField(entries)};
}

}  // namespace driftfield
