// Reads text held in memory, for the tests of the file readers.
#pragma once

#include <cmath>
#include <map>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "client/tables/tracks.h"

namespace driftfield::tables {

using Numbers = std::vector<double>;

// Stands for NaN in what was read, so that results can be compared.
constexpr double kGap = -7777;

struct Track {
  Numbers times;
  Numbers values;

  bool operator==(const Track&) const = default;
};

struct ReadResult {
  std::vector<Track> tracks;  // As they first came.
  std::vector<std::string> names;
  Numbers periods;
  std::string time_unit;
  ReadSummary summary;
  std::string notices;
  int passes = 0;
};

inline ReadResult ReadFiles(const std::vector<std::string>& files, const TrackOptions& options) {
  std::vector<Input> inputs;
  for (const std::string& bytes : files) inputs.push_back(Input::FromBytes("file", bytes));
  TrackReader reader(inputs, options);
  ReadResult result{.time_unit = reader.time_unit()};
  for (const Coordinate& coordinate : reader.coordinates()) {
    result.names.push_back(coordinate.name);
    result.periods.push_back(coordinate.period);
  }
  std::map<std::string, std::size_t> indexes;
  const auto take = [&](std::string_view name, RowsView states, std::span<const double> times) {
    const std::size_t index = indexes.emplace(name, indexes.size()).first->second;
    result.tracks.resize(indexes.size());
    Track& track = result.tracks[index];
    track.times.insert(track.times.end(), times.begin(), times.end());
    for (const double x : std::span(states.data(), states.size())) {
      track.values.push_back(std::isnan(x) ? kGap : x);
    }
  };
  for (bool must_restart = true; must_restart; ++result.passes) {
    indexes.clear();
    result.tracks.clear();
    try {
      result.summary = reader.Read(take);
      must_restart = false;
    } catch (const RestartRequired&) {
      continue;
    }
  }
  for (const std::string& notice : result.summary.notices) result.notices += notice + '\n';
  return result;
}

inline ReadResult ReadText(const std::string& bytes, const TrackOptions& options) {
  return ReadFiles({bytes}, options);
}

// The message, or "accepted".
inline std::string GetErrorMessage(const std::string& bytes, const TrackOptions& options) {
  try {
    ReadText(bytes, options);
    return "accepted";
  } catch (const Error& error) {
    return error.what();
  }
}

using Tracks = std::vector<Track>;

inline const TrackOptions kByTime{.time = "t"};
inline const TrackOptions kByStep{.step = 1};

inline Numbers SimulateRandomWalk(int rows, int seed = 0) {
  std::mt19937 random(seed);
  Numbers x(rows, 20.0 * seed);
  for (int i = 1; i < rows; ++i) x[i] = x[i - 1] + std::normal_distribution()(random);
  return x;
}

template <typename Line>
std::string MakeLines(const char* header, int rows, Line line) {
  std::string text = header;
  for (int i = 0; i < rows; ++i) text += '\n' + line(i);
  return text;
}

inline std::ostream& operator<<(std::ostream& out, const Track& track) {
  for (const double time : std::span(track.times).first(std::min(track.times.size(), 20UL))) {
    out << time << ' ';
  }
  out << '|';
  for (const double x : std::span(track.values).first(std::min(track.values.size(), 20UL))) {
    out << ' ' << x;
  }
  return out;
}

}  // namespace driftfield::tables
