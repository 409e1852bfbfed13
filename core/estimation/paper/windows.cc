#include "core/estimation/paper/windows.h"

#include <algorithm>

#include "core/data/dataset_slice.h"
#include "core/numerics/forward_stencil.h"
#include "core/numerics/sampling.h"
#include "core/pipeline.h"

namespace driftfield::paper {
namespace {

constexpr Index kSnapshotsPerPiece = 2048;

// The noise of adjacent windows is anticorrelated, so a run of them is much more informative than
// as many scattered ones. For the same reason, a fold consists of long runs.
constexpr Index kRunRows = 16;
constexpr Index kMaxFoldRunRows = 256;
constexpr Index kMinFoldRuns = Index{4} * kFolds;

// The four values are `stride` apart from `x` on.
void WriteTargets(const ForwardStencil& stencil, const double* x, Index stride, Targets targets,
                  Index row, Index output, Matrix& out) {
  if (targets == Targets::kSlopes) {
    out(row, output) = stencil.Differentiate(x, stride);
    return;
  }
  for (Index k = 0; k < 3; ++k)
    out(row, 3 * output + k) = (x[(k + 1) * stride] - x[k * stride]) / stencil.time_steps[k];
}

Index GetColumnsPerOutput(Targets targets) { return targets == Targets::kRates ? 3 : 1; }

Samples AllocateSamples(Index rows, Index inputs, Index outputs) {
  return {Matrix(rows, inputs), Matrix(rows, outputs), Vector(rows), std::vector<int>(rows)};
}

}  // namespace

Samples StackSamples(const std::vector<Samples>& parts) {
  Index rows = 0;
  for (const Samples& part : parts) rows += part.size();
  if (rows == 0) return {};
  Samples all;
  Index filled = 0;
  for (const Samples& part : parts) {
    if (part.size() == 0) continue;
    if (filled == 0) all = AllocateSamples(rows, part.features.cols(), part.targets.cols());
    all.features.middleRows(filled, part.size()) = part.features;
    all.targets.middleRows(filled, part.size()) = part.targets;
    all.weights.segment(filled, part.size()) = part.weights;
    std::copy(part.folds.begin(), part.folds.end(), all.folds.begin() + filled);
    filled += part.size();
  }
  return all;
}

Windows::Windows(const Dataset& dataset, const std::vector<Site>& sites, std::size_t unit,
                 double max_time_step, std::int64_t first_fold)
    : dataset_(dataset),
      sites_(sites),
      max_time_step_(max_time_step),
      first_fold_(first_fold),
      fold_rows_(std::clamp<Index>(CountTrackRows(dataset) / kMinFoldRuns, 1, kMaxFoldRunRows)) {
  if (unit < dataset.unit_snapshots().size()) snapshots_ = &dataset.unit_snapshots()[unit];
  if (dataset.chunk_count() > 0) chunk_rows_ = dataset.chunk(0)->owned_row_count;
}

double Windows::GetMaxWindowCount() const {
  // A track of n rows has n - 1 steps, and at most n - 3 windows.
  const std::int64_t steps = dataset_.counts().steps - 3 * CountSnapshotRows(dataset_);
  return static_cast<double>(steps * std::ssize(sites_) +
                             (snapshots_ != nullptr ? snapshots_->steps.size() : 0));
}

Index Windows::piece_count() const {
  const Index snapshots = snapshots_ != nullptr ? snapshots_->steps.size() : 0;
  return dataset_.chunk_count() + (snapshots + kSnapshotsPerPiece - 1) / kSnapshotsPerPiece;
}

Samples Windows::Read(Index piece, double fraction, Targets targets) const {
  if (piece < dataset_.chunk_count()) return ReadChunk(piece, fraction, targets);
  return ReadSnapshots((piece - dataset_.chunk_count()) * kSnapshotsPerPiece, fraction, targets);
}

Samples Windows::ReadChunk(Index index, double fraction, Targets targets) const {
  const std::shared_ptr<const Chunk> chunk = dataset_.chunk(index);
  const Vector& steps = chunk->steps;
  const auto is_usable = [&](Index row) { return steps[row] > 0 && steps[row] <= max_time_step_; };
  std::vector<Index> starts;
  for (Index row = 0; row < std::min(chunk->owned_row_count, steps.size() - 3); ++row) {
    if (is_usable(row) && is_usable(row + 1) && is_usable(row + 2)) starts.push_back(row);
  }

  // Windows are numbered site by site.
  const Index total = std::ssize(starts) * std::ssize(sites_);
  const Index max_run_count = chunk_rows_ * std::ssize(sites_) / kRunRows + 1;
  std::vector<Index> runs;
  Index count = 0;
  for (Index first = 0; first < total; first += kRunRows) {
    if (ComputeGoldenRatioFraction(index * max_run_count + first / kRunRows) >= fraction) continue;
    runs.push_back(first);
    count += std::min(kRunRows, total - first);
  }

  Samples out = AllocateSamples(count, std::ssize(sites_.front().inputs),
                                GetColumnsPerOutput(targets) * std::ssize(sites_.front().outputs));
  Index filled = 0;
  for (const Index first : runs) {
    for (Index window = first; window < std::min(first + kRunRows, total); ++window, ++filled) {
      const Site& site = sites_[window / std::ssize(starts)];
      const Index row = starts[window % std::ssize(starts)];
      const ForwardStencil stencil(steps[row], steps[row + 1], steps[row + 2]);
      for (Index k = 0; k < out.features.cols(); ++k) {
        out.features(filled, k) = chunk->states(row, site.inputs[k]);
      }
      for (Index k = 0; k < std::ssize(site.outputs); ++k) {
        WriteTargets(stencil, &chunk->states(row, site.outputs[k]), 1, targets, filled, k,
                     out.targets);
      }
      out.weights[filled] = stencil.precision;
      out.folds[filled] =
          static_cast<int>((first_fold_ + (index * chunk_rows_ + row) / fold_rows_) % kFolds);
    }
  }
  return out;
}

Samples Windows::ReadSnapshots(Index first, double fraction, Targets targets) const {
  const auto& [inputs, values, steps] = *snapshots_;
  std::vector<Index> rows;
  for (Index row = first; row < std::min(first + kSnapshotsPerPiece, steps.size()); ++row) {
    if (ComputeGoldenRatioFraction(row) < fraction) rows.push_back(row);
  }
  Samples out = AllocateSamples(std::ssize(rows), inputs.cols(), GetColumnsPerOutput(targets));
  out.features = inputs(rows, Eigen::all);
  for (Index i = 0; i < out.size(); ++i) {
    const ForwardStencil stencil(steps[rows[i]], steps[rows[i]], steps[rows[i]]);
    WriteTargets(stencil, &values(rows[i], 0), values.outerStride(), targets, i, 0, out.targets);
    out.weights[i] = stencil.precision;
    out.folds[i] = static_cast<int>((first_fold_ + rows[i]) % kFolds);
  }
  return out;
}

void ForEachInOrder(Index piece_count, const std::function<std::function<void()>(Index)>& work) {
  Index next = 0;
  RunPipeline([&] { return next < piece_count ? std::optional(next++) : std::nullopt; }, work,
              [](const std::function<void()>& finish) { finish(); });
}

}  // namespace driftfield::paper
