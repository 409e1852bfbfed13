#include "client/tables/order.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "client/tables/increments.h"
#include "client/tables/input.h"

namespace driftfield::tables {
namespace {

template <typename T>
void AppendAll(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

// The row indexes by the rank of their track, then by time, and then in the file's order or, with
// `last_first`, its reverse.
std::vector<std::size_t> ComputeSortedOrder(const Block& block, const std::vector<int>& track_ranks,
                                            bool last_first) {
  std::vector<std::size_t> track_ends(track_ranks.size() + 1);
  for (const int track : block.tracks) ++track_ends[track_ranks[track] + 1];
  std::partial_sum(track_ends.begin(), track_ends.end(), track_ends.begin());
  struct Key {
    double time;
    std::size_t row;
  };
  std::vector<Key> keys(block.size());
  for (std::size_t row = 0; row < block.size(); ++row)
    keys[track_ends[track_ranks[block.tracks[row]]]++] = {block.times[row], row};
  const auto is_earlier = [](const Key& a, const Key& b) { return a.time < b.time; };
  tbb::parallel_for(std::size_t{0}, track_ranks.size(), [&](std::size_t rank) {
    Key* const end = keys.data() + track_ends[rank];
    Key* run = keys.data() + (rank == 0 ? 0 : track_ends[rank - 1]);
    boost::sort::pdqsort_branchless(run, end, is_earlier);
    while ((run = std::adjacent_find(run, end, std::not_fn(is_earlier))) != end) {
      Key* const run_end = std::upper_bound(run, end, *run, is_earlier);
      std::sort(std::exchange(run, run_end), run_end, [&](const Key& a, const Key& b) {
        return last_first ? a.row > b.row : a.row < b.row;
      });
    }
  });
  std::vector<std::size_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), &Key::row);
  return order;
}

MeanAbsoluteIncrement MeasureIncrements(const Block& block) {
  const std::size_t width = block.width();
  MeanAbsoluteIncrement increments;
  for (std::size_t i = 1; i < block.size(); ++i) {
    if (block.tracks[i - 1] != block.tracks[i] || block.times[i - 1] == block.times[i]) continue;
    increments.Add(&block.values[(i - 1) * width], &block.values[i * width], width);
  }
  return increments;
}

}  // namespace

Block CollectRows(const BlockSource& rows) {
  Block all{.progress = 1};
  rows([&](Block& block) {
    AppendAll(all.values, block.values);
    AppendAll(all.lines, block.lines);
    AppendAll(all.tracks, block.tracks);
    AppendAll(all.times, block.times);
    AppendAll(all.row_indexes, block.row_indexes);
  });
  return all;
}

void GroupByTrack(Block& block) {
  if (std::is_sorted(block.tracks.begin(), block.tracks.end())) return;
  std::vector<std::size_t> order(block.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return block.tracks[a] < block.tracks[b]; });
  block.SelectRows(order);
}

TimeOrderCounts CountTimeOrder(const BlockSource& rows) {
  TimeOrderCounts order_counts;
  std::vector<std::optional<double>> last_times;
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      std::optional<double>& last = GetTrackState(last_times, block.tracks[i]);
      const double time = block.times[i];
      if (last)
        ++(time > *last   ? order_counts.increases
           : time < *last ? order_counts.decreases
                          : order_counts.repeats);
      last = time;
    }
  });
  return order_counts;
}

BlockSource ReverseRows(const BlockSource& rows) {
  struct Entry {
    std::uint64_t offset;
    std::size_t rows, values, times, row_indexes;
  };
  auto spill_buffer = std::make_shared<SpillBuffer>();
  std::vector<Entry> entries;
  rows([&](Block& block) {
    std::vector<std::size_t> order(block.size());
    std::iota(order.rbegin(), order.rend(), 0);
    block.SelectRows(order);
    entries.push_back({spill_buffer->size(), block.size(), block.values.size(), block.times.size(),
                       block.row_indexes.size()});
    const auto save = [&](const auto& part) {
      spill_buffer->Append(
          {reinterpret_cast<const char*>(part.data()), std::span(part).size_bytes()});
    };
    save(block.values);
    save(block.lines);
    save(block.tracks);
    save(block.times);
    save(block.row_indexes);
  });
  return [spill_buffer, entries](const BlockSink& sink) {
    for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
      std::uint64_t offset = entry->offset;
      const auto load = [&](auto& part, std::size_t size) {
        part.resize(size);
        const std::span bytes(reinterpret_cast<char*>(part.data()), std::span(part).size_bytes());
        if (size > 0) offset += spill_buffer->ReadAt(offset, bytes);
      };
      Block block{.progress = 1 - static_cast<double>(entry->offset) / spill_buffer->size()};
      load(block.values, entry->values);
      load(block.lines, entry->rows);
      load(block.tracks, entry->rows);
      load(block.times, entry->times);
      load(block.row_indexes, entry->row_indexes);
      sink(block);
    }
  };
}

SortResult SortRows(const BlockSource& rows, const std::vector<std::string>& names,
                    bool last_first) {
  const auto all = std::make_shared<Block>(CollectRows(rows));

  // Shorter names first, so that track 9 precedes track 10.
  std::vector<int> by_name(names.size()), rank(names.size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::sort(by_name.begin(), by_name.end(), [&](int a, int b) {
    return names[a].size() != names[b].size() ? names[a].size() < names[b].size()
                                              : names[a] < names[b];
  });
  for (int i = 0; i < std::ssize(by_name); ++i) rank[by_name[i]] = i;

  const MeanAbsoluteIncrement before = MeasureIncrements(*all);
  all->SelectRows(ComputeSortedOrder(*all, rank, last_first));

  const auto replay = [all](const BlockSink& sink) {
    constexpr std::size_t kBlockValues = 1 << 16;
    const std::size_t block_rows = 1 + (kBlockValues - 1) / std::max<std::size_t>(all->width(), 1);
    Block block;
    for (std::size_t first = 0; first < all->size(); first += block_rows) {
      const std::size_t end = std::min(first + block_rows, all->size());
      const auto copy_rows = [&](auto member) {
        const auto& entries = (*all).*member;
        const std::size_t width = entries.size() / all->size();
        (block.*member).assign(entries.begin() + first * width, entries.begin() + end * width);
      };
      copy_rows(&Block::values);
      copy_rows(&Block::lines);
      copy_rows(&Block::tracks);
      copy_rows(&Block::times);
      copy_rows(&Block::row_indexes);
      block.progress = static_cast<double>(end) / static_cast<double>(all->size());
      sink(block);
    }
  };
  return {replay, MeasureIncrements(*all).SignificantlyExceeds(before)};
}

std::optional<BlockSource> DropSupersededRows(const BlockSource& rows,
                                              const std::vector<std::int64_t>& restart_lines) {
  struct Run {
    double first_time = NAN;
    double last_time = NAN;
    std::vector<double> first_row;
    bool repeats_earlier_row = false;
  };
  const auto get_run_index = [restart_lines](std::int64_t line) -> std::size_t {
    return std::ranges::upper_bound(restart_lines, line) - restart_lines.begin();
  };
  std::vector<Run> runs(restart_lines.size() + 2);
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      Run& run = runs[get_run_index(block.lines[i])];
      if (run.first_row.empty()) run = {block.times[i], NAN, {block.row(i), block.row(i + 1)}};
      run.last_time = block.times[i];
    }
  });
  // A header of several lines, or a run that wrote no row, leaves empty runs.
  std::vector<std::size_t> next_run(runs.size(), runs.size() - 1);
  for (std::size_t i = runs.size() - 1; i-- > 0;) {
    next_run[i] = runs[i + 1].first_row.empty() ? next_run[i + 1] : i + 1;
  }
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      Run& next = runs[next_run[get_run_index(block.lines[i])]];
      next.repeats_earlier_row |=
          block.times[i] == next.first_time &&
          std::ranges::equal(next.first_row, std::span(block.row(i), block.width()));
    }
  });
  std::vector<double> end_times(runs.size(), INFINITY);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Run& next = runs[next_run[i]];
    // Independent runs from one initial state also start with equal rows.
    const bool is_continuation =
        (next.repeats_earlier_row || next.first_time == runs[i].last_time) &&
        next.first_time > runs[0].first_time;
    if (is_continuation) end_times[i] = next.first_time;
  }
  if (std::ranges::min(end_times) == INFINITY) return std::nullopt;
  return [=](const BlockSink& sink) {
    rows([&](Block& block) {
      std::vector<std::size_t> kept_rows;
      for (std::size_t i = 0; i < block.size(); ++i) {
        if (block.times[i] < end_times[get_run_index(block.lines[i])]) kept_rows.push_back(i);
      }
      block.SelectRows(kept_rows);
      if (block.size() > 0) sink(block);
    });
  };
}

}  // namespace driftfield::tables
