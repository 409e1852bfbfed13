// Models with explicit coefficients, whose results are known in closed form.
#pragma once

#include <functional>
#include <vector>

#include "core/model/model_data.h"
#include "driftfield/dynamics.h"

namespace driftfield::known {

// `coefficient` times the product of the features `factors`, added to an output.
struct PolynomialTerm {
  int output;
  double coefficient;
  std::vector<int> factors;
};

// One unit with unscaled inputs and a constant diffusion. It counts as inside everywhere.
ModelData MakePolynomialModel(int dimension, const std::vector<PolynomialTerm>& drift,
                              double diffusion = 0.1, double period = 0);
Field MakePolynomialField(int outputs, const std::vector<PolynomialTerm>& parts);

ModelData MakeDoubleWellModel(double diffusion = 0.25);  // x - x^3.
ModelData MakeHopfModel(double diffusion = 0.005);       // A cycle of radius 1 and period 2 pi.
ModelData MakeLorenz63Model();

// The same drift at each site of a ring. Its features are the neighbors at `offsets`.
ModelData MakeRingModel(int dimension, const std::vector<int>& offsets,
                        const std::vector<PolynomialTerm>& drift);

// Gives the model the sample and the support of a fit to this track.
ModelData AddSupport(ModelData model, const Rows& track);

// One path of the model, with a row every `step`.
Rows SampleTrack(const ModelData& model, const Vector& start, Index rows, double step,
                 std::uint64_t seed);

// Records everything that a PathSink receives.
struct PathRecorder {
  struct Path {
    std::vector<double> times;
    Rows states;
    std::vector<std::uint8_t> inside;
  };

  PathSink MakeSink();

  std::vector<Path> paths;
};

// Expects `call` to throw an Error with `code`, whose message contains `substring`.
void ExpectError(const std::function<void()>& call, std::string_view substring,
                 ErrorCode code = ErrorCode::kInvalidArgument);

}  // namespace driftfield::known
