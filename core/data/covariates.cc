#include "core/data/covariates.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "core/data/chunked_dataset.h"
#include "core/data/system.h"
#include "core/errors.h"

namespace driftfield {
namespace {

constexpr int kPhaseBinCount = 256;
// Of a period. A shorter arc without rows counts as covered, as between quarterly rows.
constexpr double kMinUncoveredArc = 0.3;

// The complement of the longest run of empty bins, if that is long.
CovariateRange FindCoveredArc(const std::bitset<kPhaseBinCount>& is_occupied, double period) {
  int gap_length = 0;
  int gap_end = 0;
  for (int bin = 0, length = 0; bin < 2 * kPhaseBinCount; ++bin) {
    length = is_occupied[bin % kPhaseBinCount] ? 0 : length + 1;
    if (length <= gap_length) continue;
    gap_length = length;
    gap_end = (bin + 1) % kPhaseBinCount;
  }
  if (gap_length < kMinUncoveredArc * kPhaseBinCount) return {0, period};
  const double bin_width = period / kPhaseBinCount;
  return {gap_end * bin_width, (gap_end + kPhaseBinCount - gap_length) * bin_width};
}

}  // namespace

void CheckCovariates(const System& system) {
  if (system.covariates.empty()) return;
  if (!system.structure.empty()) {
    throw InvalidArgument("{} cannot be combined with a declared structure or a ring",
                          DescribeCovariate(system.covariates.front()));
  }
  if (system.point_size() > kMaxInputs) {
    throw LimitExceeded("there are {} coordinates and covariates, and the limit is {}",
                        system.point_size(), kMaxInputs);
  }
  for (std::size_t i = 0; i < system.covariates.size(); ++i) {
    const Covariate& covariate = system.covariates[i];
    if (covariate.name.empty() || !IsUtf8(covariate.name))
      throw InvalidArgument("covariates[{}]: the name is empty, or not UTF-8", i);
    if (covariate.source != CovariateSource::kColumn && !covariate.is_time()) {
      throw InvalidArgument("covariates[{}]: {} is not a known source", i,
                            static_cast<int>(covariate.source));
    }
    if (covariate.period != 0 && !IsInPositiveRange(covariate.period)) {
      throw InvalidArgument("{}: the period is {}, but must be positive and finite",
                            DescribeCovariate(covariate), covariate.period);
    }
    for (const Coordinate& coordinate : system.coordinates) {
      if (covariate.name != coordinate.name && covariate.name != coordinate.error_column) continue;
      throw InvalidArgument("'{}' is the name of {}, and also of a coordinate or its error column",
                            covariate.name, covariate.is_time() ? "the time" : "a covariate");
    }
    for (const Covariate& other : std::span(system.covariates).first(i)) {
      const bool are_times = covariate.is_time() && other.is_time();
      if (are_times && covariate.name != other.name) {
        throw InvalidArgument("covariates: the time is named both '{}' and '{}'", other.name,
                              covariate.name);
      }
      if (are_times ? covariate.period == other.period : covariate.name == other.name)
        throw InvalidArgument("{} is given twice", DescribeCovariate(other));
    }
  }
}

bool HasTimeCovariate(const System& system) {
  return std::ranges::any_of(system.covariates, &Covariate::is_time);
}

std::string DescribeCovariate(const Covariate& covariate) {
  if (!covariate.is_time()) return fmt::format("covariate '{}'", covariate.name);
  return covariate.period != 0 ? fmt::format("the season of period {}", covariate.period)
                               : "the trend";
}

std::string DescribeCovariates(const System& system) {
  std::string text;
  for (const Covariate& covariate : system.covariates)
    text += (text.empty() ? "" : " and ") + DescribeCovariate(covariate);
  return text.empty() ? "no covariates" : text;
}

const std::string& GetPointColumnName(const System& system, Index index) {
  return index < system.dimension() ? system.coordinates[index].name
                                    : system.covariates[index - system.dimension()].name;
}

double GetPointColumnPeriod(const System& system, Index index) {
  return index < system.dimension() ? system.coordinates[index].period
                                    : system.covariates[index - system.dimension()].period;
}

std::vector<int> ListAngleColumns(const System& system) {
  std::vector<int> columns;
  for (int i = 0; i < system.point_size(); ++i) {
    const bool is_time =
        i >= system.dimension() && system.covariates[i - system.dimension()].is_time();
    if (!is_time && GetPointColumnPeriod(system, i) > 0) columns.push_back(i);
  }
  return columns;
}

Index CountStoredColumns(const System& system) {
  return system.point_size() + system.error_column_count();
}

Rows InsertTimeCovariates(const System& system, const RowsView& rows,
                          std::span<const double> times) {
  Rows stored(rows.rows(), CountStoredColumns(system));
  for (Index column = 0, next = 0; column < stored.cols(); ++column) {
    const Index k = column - system.dimension();
    if (k >= 0 && column < system.point_size() && system.covariates[k].is_time()) {
      stored.col(column) = Vector::Map(times.data(), rows.rows());
    } else {
      stored.col(column) = rows.col(next++);
    }
  }
  return stored;
}

std::unique_ptr<Dataset> ContinueTimeCovariates(std::unique_ptr<Dataset> later,
                                                const DatasetSlice& tails) {
  const System& system = later->system();
  std::vector<Index> time_columns;
  for (Index k = 0; k < std::ssize(system.covariates); ++k) {
    if (system.covariates[k].is_time()) time_columns.push_back(system.dimension() + k);
  }
  if (time_columns.empty()) return later;
  // The time of each tail's last row, gaps included.
  std::unordered_map<std::string_view, double> end_times;
  for (const NamedTrack& tail : tails.named_tracks) {
    if (tail.rows == 0) continue;
    end_times[tail.name] = tails.rows.states(tail.begin + tail.rows - 1, time_columns.front()) +
                           tail.trailing_gap_duration;
  }

  ChunkStore store(CountStoredColumns(system), GetDerivedStorage(*later));
  RowReader reader([&](Index index) { return later->chunk(index); });
  const auto copy = [&](const RowsView& rows, const double* incoming_steps) {
    store.AppendRows(rows, incoming_steps);
  };
  for (const NamedTrack& track : later->named_tracks()) {
    const auto end_time = end_times.find(track.name);
    if (end_time == end_times.end() || !std::isnan(track.first_time)) continue;
    reader.ReadTo(track.begin, copy);
    double offset = NAN;
    reader.ReadTo(track.begin + track.rows, [&](Rows rows, const double* incoming_steps) {
      if (std::isnan(offset))
        offset = end_time->second + track.leading_gap_duration - rows(0, time_columns.front());
      for (const Index column : time_columns) rows.col(column).array() += offset;
      copy(rows, incoming_steps);
    });
  }
  reader.ReadTo(CountTrackRows(*later), copy);
  store.Close();
  std::vector<bool> signed_angles;
  for (Index i = 0; i < system.dimension(); ++i) signed_angles.push_back(later->is_signed_angle(i));
  return std::make_unique<ChunkedDataset>(
      system, later->counts(), std::move(store), later->unit_snapshots(),
      std::vector(later->named_tracks().begin(), later->named_tracks().end()),
      std::move(signed_angles));
}

std::vector<CovariateRange> ComputeCovariateRanges(const Dataset& dataset,
                                                   const std::vector<CovariateRange>& earlier) {
  const System& system = dataset.system();
  const std::size_t count = system.covariates.size();
  std::vector<CovariateRange> ranges = earlier;
  ranges.resize(count, {HUGE_VAL, -HUGE_VAL});
  std::vector<std::bitset<kPhaseBinCount>> phases(count);
  for (Index index = 0; count > 0 && index < dataset.chunk_count(); ++index) {
    const std::shared_ptr<const Chunk> chunk = dataset.chunk(index);
    for (std::size_t k = 0; k < count; ++k) {
      const auto values = chunk->states.col(system.dimension() + static_cast<Index>(k));
      ranges[k] = {std::min(ranges[k].lowest, values.minCoeff()),
                   std::max(ranges[k].highest, values.maxCoeff())};
      const double period = system.covariates[k].period;
      for (Index row = 0; period > 0 && row < values.size() && !phases[k].all(); ++row) {
        const double phase = values[row] / period - std::floor(values[row] / period);
        phases[k].set(std::min(static_cast<int>(phase * kPhaseBinCount), kPhaseBinCount - 1));
      }
    }
  }
  for (std::size_t k = 0; k < count; ++k) {
    if (const double period = system.covariates[k].period; period > 0)
      ranges[k] = FindCoveredArc(phases[k], period);
  }
  return ranges;
}

double ComputeRangeExcess(const CovariateRange& range, double period, double value) {
  constexpr double kRelativeTolerance = 1e-9;
  const double half_width = (range.highest - range.lowest) / 2;
  const double offset = value - (range.lowest + half_width);
  const double distance = std::abs(period > 0 ? std::remainder(offset, period) : offset);
  return distance > half_width * (1 + kRelativeTolerance) ? distance - half_width : 0;
}

}  // namespace driftfield
