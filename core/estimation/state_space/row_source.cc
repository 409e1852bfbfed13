#include "core/estimation/state_space/row_source.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/data/dataset_slice.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

// Enough rows to fill a lane group.
constexpr Index kChunksPerBlock = 4;

}  // namespace

Index RowSource::CountBlocks() const {
  return (std::ssize(chunks) + kChunksPerBlock - 1) / kChunksPerBlock;
}

RowBlock RowSource::LoadBlock(Index index) const {
  const Index first = index * std::ssize(chunks) / CountBlocks();
  const Index last = (index + 1) * std::ssize(chunks) / CountBlocks();
  const Index d = std::ssize(error_columns);
  const bool has_errors = std::ranges::max(error_columns) >= 0;
  // Only the dataset's last chunk is shorter than the first.
  const Index capacity = dataset->chunk(0)->owned_row_count;
  const Index missing_rows = chunks.back() == dataset->chunk_count() - 1
                                 ? capacity * dataset->chunk_count() - CountTrackRows(*dataset)
                                 : 0;
  const auto total = static_cast<double>(capacity * std::ssize(chunks) - missing_rows);

  RowBlock block{Matrix((last - first) * capacity, d),
                 Matrix::Zero((last - first) * capacity, has_errors ? d : 0),
                 Vector((last - first) * capacity)};
  block.covariates.resize(block.steps.size(), std::ssize(dataset->system().covariates));
  Index filled = 0;
  double incoming_step = 0;
  for (Index i = first; i < last; ++i) {
    const auto chunk = dataset->chunk(chunks[i]);
    const auto find_row = [&](double fraction) {
      return std::clamp<Index>(std::llround(fraction * total) - i * capacity, 0,
                               chunk->owned_row_count);
    };
    const Index begin = find_row(begin_fraction);
    const Index count = find_row(end_fraction) - begin;
    if (count == 0) continue;
    block.steps[filled] = filled > 0 && chunks[i - 1] + 1 == chunks[i] ? incoming_step : 0;
    block.steps.segment(filled + 1, count - 1) = chunk->steps.segment(begin, count - 1);
    incoming_step = chunk->steps[begin + count - 1];
    for (Index j = 0; j < d; ++j) {
      const auto values = chunk->states.col(j).segment(begin, count).array();
      block.values.col(j).segment(filled, count) =
          (values >= min_values[j] && values <= max_values[j]).select(values, NAN);
      block.excluded_value_count += (values < min_values[j] || values > max_values[j]).count();
      if (error_columns[j] < 0) continue;
      block.error_variances.col(j).segment(filled, count) =
          chunk->states.col(error_columns[j]).segment(begin, count).cwiseAbs2();
    }
    block.covariates.middleRows(filled, count) =
        chunk->states.block(begin, d, count, block.covariates.cols());
    filled += count;
  }
  block.values.conservativeResize(filled, Eigen::NoChange);
  block.error_variances.conservativeResize(filled, Eigen::NoChange);
  block.covariates.conservativeResize(filled, Eigen::NoChange);
  block.steps.conservativeResize(filled);
  for (const ExclusionInterval& range : clipped_ranges) {
    for (Index row = 1; row < filled; ++row) {
      if (range.Contains(block.values(row - 1, range.coordinate))) block.steps[row] = 0;
    }
  }
  return block;
}

RowSource RowSource::Subsample(double row_count) const {
  const Index all = dataset->chunk_count();
  const double fraction = row_count / static_cast<double>(CountTrackRows(*dataset));
  const Index count = 1.5 * fraction >= 1
                          ? all
                          : std::max<Index>(std::llround(fraction * static_cast<double>(all)), 1);
  RowSource source = *this;
  source.chunks.resize(count);
  for (Index i = 0; i < count; ++i) source.chunks[i] = ComputeStratifiedIndex(i, count, all);
  source.chunks.erase(std::unique(source.chunks.begin(), source.chunks.end()), source.chunks.end());
  return source;
}

RowSource MakeRowSource(const Dataset& dataset) {
  const System& system = dataset.system();
  RowSource source{.dataset = &dataset,
                   .min_values = Vector::Constant(system.dimension(), -HUGE_VAL),
                   .max_values = Vector::Constant(system.dimension(), HUGE_VAL),
                   .chunks = std::vector<Index>(dataset.chunk_count())};
  std::iota(source.chunks.begin(), source.chunks.end(), 0);
  int next_column = static_cast<int>(system.point_size());
  for (const Coordinate& coordinate : system.coordinates)
    source.error_columns.push_back(coordinate.error_column.empty() ? -1 : next_column++);
  return source;
}

}  // namespace driftfield
