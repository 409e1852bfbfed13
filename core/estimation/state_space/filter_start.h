// Where a state-space fit starts: no drift, and noise that explains all motion.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/estimation/state_space/row_source.h"
#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

// The hidden part of a model.
struct Hypothesis {
  int order = 1;
  bool has_colored_noise = false;
  double exposure = 0;
  bool diffusion_reads_velocity = true;
};

// One coordinate's values, and the steps between them.
struct CoordinateSummary {
  InputScale scale;
  double min_value = 0;
  double max_value = 0;
  double start_mean = 0;  // Of the tracks' first values if those are many, and otherwise of all.
  double start_sd = 0;
  double mean_step = 0;
  double mean_squared_increment = 0;
  double mean_squared_value = 0;
  // In a sample: the values that follow at least one, and at least two, others in their track.
  std::array<std::int64_t, 2> usable_value_counts{};
  std::optional<double> known_measurement_sd;
  bool has_error_bars = false;
};

// Also sets the source's bounds on values, and its shortest step. Throws Error if a coordinate has
// no step, or is constant.
std::vector<CoordinateSummary> SummarizeCoordinates(const System& system, RowSource& source);

StateSpaceIterate MakeStartingIterate(const Hypothesis& hypothesis,
                                      const std::vector<CoordinateSummary>& coordinates);

}  // namespace driftfield
