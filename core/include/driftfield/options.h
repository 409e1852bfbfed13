// The description of the system, and the options of a fit. Only the coordinates are required.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

struct Coordinate {
  std::string name;
  double period = 0;  // Positive for an angle.
  // If not empty, each row carries this coordinate's error bar, a standard deviation, in a column
  // of this name. Such columns are the last of a row, in coordinate order.
  std::string error_column;

  bool operator==(const Coordinate&) const = default;
};

enum class CovariateSource {
  kColumn = 0,  // Measured: each row holds its value, and it is linear between rows.
  kTime = 1,    // The row's time. A track that has only a time step starts at 0.
};

// An input of the drift and the diffusion that has no dynamics of its own. A season is the time
// with a period, and a trend is the time without one.
struct Covariate {
  std::string name;  // All those that are the time have the same name.
  CovariateSource source = CovariateSource::kColumn;
  double period = 0;  // Positive for an angle or a season.

  bool is_time() const { return source == CovariateSource::kTime; }
  bool operator==(const Covariate&) const = default;
};

// Coordinate i has the drift U[unit[i]](x[inputs[i]]): a few functions that many coordinates
// share. Units count from 0, and all coordinates of a unit have as many inputs.
struct Structure {
  std::vector<int> unit;
  std::vector<std::vector<int>> inputs;

  // One unit, whose inputs are the neighbours at `offsets` on a ring.
  static Structure Ring(int coordinates, const std::vector<int>& offsets);

  bool empty() const { return unit.empty(); }
  bool operator==(const Structure&) const = default;
};

struct System {
  std::vector<Coordinate> coordinates;
  Structure structure;                // Empty: any coordinate may drive any other.
  std::string time_unit;              // Only a label, such as "day". It may be empty.
  std::vector<Covariate> covariates;  // They need Method::kAuto and no declared structure.
  // If not empty, each track belongs to a group, and this names the grouping, as its column does.
  std::string group;

  Index dimension() const { return static_cast<Index>(coordinates.size()); }

  // The columns of a point at which a model is evaluated: the coordinates, and then each covariate.
  Index point_size() const { return dimension() + static_cast<Index>(covariates.size()); }

  Index error_column_count() const {
    return std::count_if(coordinates.begin(), coordinates.end(),
                         [](const Coordinate& c) { return !c.error_column.empty(); });
  }

  // The columns of a row of observations: the coordinates, the covariates that are not the time,
  // and the error bars.
  Index column_count() const {
    return point_size() + error_column_count() -
           std::count_if(covariates.begin(), covariates.end(),
                         [](const Covariate& c) { return c.is_time(); });
  }

  bool operator==(const System&) const = default;
};

enum class Method { kAuto = 0, kPaper = 1 };

// The parameters of Das (2025). Validation chooses those left unset. Bandwidths are the `eps` of
// exp(-|x - y|^2 / eps), on standardised coordinates.
struct PaperOptions {
  std::optional<double> smoothing_bandwidth;  // eps1. Unset: no smoothing.
  std::optional<double> kernel_bandwidth;     // eps2.
  std::optional<double> markov_bandwidth;     // eps3.
  std::optional<double> eta;  // Sets eps2 and eps3, where unset, by the bandwidth rule.
  std::optional<double> ridge;
  std::optional<int> centres;  // M.

  bool operator==(const PaperOptions&) const = default;
};

// The process noise. Colored noise is an Ornstein-Uhlenbeck process that adds to the drift.
enum class NoiseModel { kAuto = 0, kWhite = 1, kColored = 2 };

// The known standard deviation of one coordinate's measurement noise.
struct MeasurementSd {
  std::string coordinate;
  double sd = 0;  // 0 declares that there is no noise.

  bool operator==(const MeasurementSd&) const = default;
};

// Where the search for a parameter of the caller's equations starts.
struct InitialValue {
  std::string parameter;
  double value = 0;

  bool operator==(const InitialValue&) const = default;
};

// The caller's own form of dX = V dt + G dW. docs/equations.md has the syntax and the limits. A
// name that is not a coordinate is a parameter to fit. What has no equation is learnt as usual.
struct GivenForm {
  std::vector<std::string> drift_equations;      // V, such as "x = a*(b - x)".
  std::vector<std::string> diffusion_equations;  // G, such as "x = s*x^g". D is G^2 / 2.
  std::vector<InitialValue> initial_values;      // The fit finds those that are not given.

  bool empty() const { return *this == GivenForm{}; }
  bool operator==(const GivenForm&) const = default;
};

// How a client read the fit's table. The fit only stores it, so that `predict` and `smooth` can
// read another table in the same way.
struct ColumnRoles {
  std::string time_column;   // Empty: the rows are `time_step` apart.
  std::string track_column;  // Empty: none was named.
  double time_step = 0;
  double time_scale = 1;  // Multiplies the time column.
  bool backward = false;  // The time is an age, or the rows run into the past.
  bool keep_order =
      false;              // The rows were not sorted: a track starts where the time does not rise.
  bool wide = false;      // Each row of the table is a track of one coordinate.
  std::string time_unit;  // The unit that the table stated for its times, if any.
  std::vector<std::string> missing_values;  // Cells that were declared missing, such as "-999".

  bool operator==(const ColumnRoles&) const = default;
};

// The most observed coordinates of a fit with error bars, a known noise level or an exposure, and
// of one with order 2 or colored noise. All of these need Method::kAuto and no declared structure.
constexpr Index kMaxStateSpaceCoordinates = 6;
constexpr Index kMaxSecondOrderCoordinates = 4;

struct FitOptions {
  Method method = Method::kAuto;
  PaperOptions paper;

  // 1, or 2 for a force that depends on positions and hidden velocities. 0: selected by evidence.
  int order = 0;
  NoiseModel noise_model = NoiseModel::kAuto;
  // The time over which each value was averaged. Unset: detected. 0: the values are instantaneous.
  std::optional<double> exposure;
  std::vector<MeasurementSd> measurement_sds;  // The noise of the other coordinates is estimated.

  std::optional<ColumnRoles> column_roles;

  GivenForm form;

  bool operator==(const FitOptions&) const = default;
};

}  // namespace driftfield
