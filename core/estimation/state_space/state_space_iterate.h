// The parameters of a state-space fit between iterations. A model keeps them for appends.
#pragma once

#include <utility>
#include <vector>

#include "core/filtering/state_space_model.h"
#include "core/regression/prior.h"
#include "core/regression/regression_state.h"
#include "core/residuals/estimator_state.h"

namespace driftfield {

// A parameter that is fitted beside the drift. A step s multiplies it by 1 + s, or adds s to a
// correlation.
struct NoiseParameter {
  enum class Kind {
    kDiffusion = 0,
    kMeasurementVariance = 1,
    kRelativeVariance = 2,
    kSquaredErrorScale = 3,
    kColoredVariance = 4,
    kColoredRate = 5,
    kCorrelation = 6,
  };

  Kind kind = Kind::kDiffusion;
  int coordinate = 0;
  int other_coordinate = 0;  // Of a correlation.
};

// One coordinate's drift (under order 2, its acceleration) and diffusion.
struct OutputIterate {
  Expansion drift;  // On all candidate terms, the constant first. Most coefficients are zero.
  CandidateModels drift_models;
  Expansion log_diffusion;
  double max_log_diffusion = 600;  // A ceiling, for states far from the data.
  RegressionState diffusion_state;
};

// The log-likelihood near an iterate is gradient' s - s' gram s / 2 for a step s, whose entries
// are each output's drift coefficients and then the noise parameters.
struct QuadraticModel {
  Matrix gram;
  Vector gradient;
};

struct StateSpaceIterate {
  int order = 1;
  InputMap input_map;  // Of the positions, any velocities, and then the covariates.
  Vector min_features;
  Vector max_features;
  Matrix states;      // A small, even sample of the smoothed inputs.
  Vector prior_mean;  // As in StateSpaceModel.
  Vector prior_sd;
  double median_step = 0;
  double resolution = 0;  // As in Prior.

  std::vector<OutputIterate> outputs;
  Matrix noise_correlation;
  ColoredNoise colored_noise;
  MeasurementModel measurement;
  std::vector<NoiseParameter> noise_parameters;

  bool diffusion_reads_velocity = true;
  Vector variance_inflation;  // Of each output's score, over that under white Gaussian innovations.
  QuadraticModel earlier_rows;                    // Of the rows before an append. Otherwise empty.
  double season_rate = 0;                         // As in StateSpaceModel.
  std::vector<ExclusionInterval> clipped_ranges;  // As in RowSource.

  Index coordinate_count() const { return std::ssize(outputs); }

  Prior MakeDriftPrior() const;

  // Where each output's coefficients start in a step, and then where the noise parameters do.
  std::vector<Index> ComputeOffsets() const;

  // The range of the positions and velocities, widened on each side by that fraction of it. Angles
  // have no bounds.
  std::pair<Vector, Vector> ComputeInputBounds(double relative_margin) const;

  // The features of `inputs`, clamped near their range so that no term overflows.
  Matrix ComputeFeatures(MatrixView inputs) const;
};

// The terms that have a coefficient other than zero, and the constant.
Expansion RemoveZeroTerms(const Expansion& expansion);

// The coefficients of `expansion` on the columns of `terms`, which must hold all of its own.
Vector ExpressInTerms(const Expansion& expansion, const std::vector<Term>& terms);

StateSpaceModel MakeStateSpaceModel(const StateSpaceIterate& iterate);

// `step` is laid out as in QuadraticModel.
StateSpaceIterate ApplyStep(StateSpaceIterate iterate, const Vector& step);

// A model that differs from another by `step` in one parameter.
struct ShiftedModel {
  StateSpaceModel model;
  double step = 0;
  double max_derivative = HUGE_VAL;  // Of the log of an innovation's variance.
};

// One for each noise parameter. `model` is that of `iterate`.
std::vector<ShiftedModel> ShiftNoiseParameters(const StateSpaceIterate& iterate,
                                               const StateSpaceModel& model);

}  // namespace driftfield
