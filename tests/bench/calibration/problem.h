// A random estimation problem with a known answer.
//
// A problem is a system from kSystems with some traits from kTraits. To cover a new feature, add a
// line to one of those tables.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "driftfield/fit.h"

namespace driftfield::calibration {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  double DrawNormal() { return normal_(engine_); }
  double DrawUniform(double min = 0, double max = 1) {
    return std::uniform_real_distribution(min, max)(engine_);
  }
  double DrawLogUniform(double min, double max) { return min * std::pow(max / min, DrawUniform()); }
  Index DrawIndex(Index min, Index max) { return std::uniform_int_distribution(min, max)(engine_); }
  Matrix DrawNormals(Index row_count, Index column_count) {
    return Matrix::NullaryExpr(row_count, column_count, [&] { return DrawNormal(); });
  }

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

constexpr Index kMaxStateSize = 12;
using State = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kMaxStateSize>;
using StateFunction = std::function<State(const State&)>;

struct Track {
  std::vector<double> times;
  Rows values;
};

struct Problem {
  std::string name;  // The system's, and then the traits'.

  // The truth: dX = drift dt + noise * (noise_factor dW). States are of order 1.
  Index state_size = 1;
  int order = 1;  // For 2, the state is the positions and then the hidden velocities.
  StateFunction drift;
  StateFunction noise;
  Matrix noise_factor;  // Its rows have norm 1. Empty for independent noises.
  double rate = 1;      // That of the fastest typical motion.
  double period = 0;    // Positive if the coordinates are angles.

  // If set, a function of the time that adds to the last drift. The fit is given `covariate`: the
  // time itself, or a column that holds the force.
  std::function<double(double)> force;
  Covariate covariate;

  Index row_count = 0;
  Index track_count = 1;
  double time_step = 0;
  std::function<double(Random&)> draw_step_ratio;  // If set, a factor on each time step.
  bool averages_over_step = false;
  // Each changes the state after a substep that ends at `time`.
  std::vector<std::function<void(double time, double substep, State&, Random&)>> perturbations;

  std::vector<Track> tracks;
  Rows points;  // True states, at which the fit is scored.
  std::vector<double> point_times;
  FitOptions options;
  int append_count = 0;  // The last third of the rows arrives in this many appends.

  std::set<VerdictKind> true_verdicts;  // Those that name one of its traits.
  bool is_clean = true;                 // It meets all assumptions of a first-order model.
  bool has_one_law = true;              // Otherwise no interval is expected to cover `drift`.

  Index dimension() const { return state_size / order; }
  double GetTrackDuration() const {
    return time_step * static_cast<double>(row_count) / static_cast<double>(track_count);
  }
};

struct SystemKind {
  const char* name;
  double weight;
  void (*draw)(Problem&, Random&);  // Sets the truth.
};

// A feature of the data, or a defect.
struct Trait {
  enum class Stage { kBeforeSimulation, kAfterSimulation };
  enum class Effect {
    kNone,       // The problem stays clean.
    kCorrected,  // The fit should still find the truth.
    kViolation,  // The fit can only report it.
  };

  const char* name;
  double probability;
  Stage stage;
  Effect effect;
  std::vector<VerdictKind> verdicts;  // Those that name it.
  bool (*apply)(Problem&, Random&);   // False, with no change, if it does not suit the problem.
};

extern const std::vector<SystemKind> kSystems;
extern const std::vector<Trait> kTraits;

// The same seed and limit give the same problem.
Problem DrawProblem(std::uint64_t seed, Index max_row_count);

}  // namespace driftfield::calibration
