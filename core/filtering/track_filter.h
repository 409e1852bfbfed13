// Forecasts and smoothed states for each row of a block.
#pragma once

#include "core/filtering/schedule.h"
#include "driftfield/filtering.h"

namespace driftfield {

// Tracks are filtered in segments of at most this many rows, which overlap by a quarter. Short ones
// fill the vector lanes with a small block, and forget distant rows that a test does not need.
constexpr Index kQuerySegmentRows = 2048;
constexpr Index kDiagnosticSegmentRows = 256;

// `states` is a sample of the model's inputs, which sets the substep.
Prediction PredictRows(const StateSpaceModel& model, const Matrix& states, const RowBlock& block,
                       Index lead, const Progress& progress,
                       Index max_segment_rows = kQuerySegmentRows);

// With an exposure, a row's position is the mean over it.
Smoothing SmoothRows(const StateSpaceModel& model, const Matrix& states, const RowBlock& block,
                     const Progress& progress, Index max_segment_rows = kQuerySegmentRows);

}  // namespace driftfield
