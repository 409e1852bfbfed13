#include "known_models.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/data/dataset.h"
#include "driftfield/observations.h"

namespace driftfield::known {

Field MakePolynomialField(int outputs, const std::vector<PolynomialTerm>& parts) {
  Field field;
  field.coefficients = Matrix::Zero(std::ssize(parts), outputs);
  for (const PolynomialTerm& part : parts) {
    field.coefficients(std::ssize(field.monomials), part.output) = part.coefficient;
    Monomial& monomial = field.monomials.emplace_back();
    monomial.fill(kNoFeature);
    std::copy(part.factors.begin(), part.factors.end(), monomial.begin());
  }
  return field;
}

ModelData MakePolynomialModel(int dimension, const std::vector<PolynomialTerm>& drift,
                              double diffusion, double period) {
  ModelData model;
  Unit& unit = model.units.emplace_back();
  std::vector<int> all(dimension);
  std::iota(all.begin(), all.end(), 0);
  unit.sites = {{all, all}};
  std::vector<PolynomialTerm> noise;
  for (const int k : all) {
    model.description.system.coordinates.push_back({"x" + std::to_string(k + 1), period});
    unit.input_map.inputs.push_back(
        {0, period > 0 ? period / (2 * std::numbers::pi) : 1, period > 0});
    noise.push_back({k, std::log(diffusion), {}});
  }
  unit.drift = MakePolynomialField(dimension, drift);
  unit.log_diffusion = MakePolynomialField(dimension, noise);
  return model;
}

ModelData MakeDoubleWellModel(double diffusion) {
  return MakePolynomialModel(1, {{0, 1, {0}}, {0, -1, {0, 0, 0}}}, diffusion);
}

ModelData MakeHopfModel(double diffusion) {
  return MakePolynomialModel(2,
                             {{0, 1, {0}},
                              {0, -1, {1}},
                              {0, -1, {0, 0, 0}},
                              {0, -1, {0, 1, 1}},
                              {1, 1, {1}},
                              {1, 1, {0}},
                              {1, -1, {1, 1, 1}},
                              {1, -1, {0, 0, 1}}},
                             diffusion);
}

ModelData MakeLorenz63Model() {
  return MakePolynomialModel(3, {{0, -10, {0}},
                                 {0, 10, {1}},
                                 {1, 28, {0}},
                                 {1, -1, {1}},
                                 {1, -1, {0, 2}},
                                 {2, 1, {0, 1}},
                                 {2, -8.0 / 3, {2}}});
}

ModelData MakeRingModel(int dimension, const std::vector<int>& offsets,
                        const std::vector<PolynomialTerm>& drift) {
  ModelData model;
  System& system = model.description.system;
  system.structure = Structure::Ring(dimension, offsets);
  Unit& unit = model.units.emplace_back();
  for (int k = 0; k < dimension; ++k) {
    system.coordinates.push_back({"x" + std::to_string(k + 1)});
    unit.sites.push_back({system.structure.inputs[k], {k}});
  }
  unit.input_map.inputs.resize(offsets.size());
  unit.drift = MakePolynomialField(1, drift);
  unit.log_diffusion = MakePolynomialField(1, {{0, std::log(0.02), {}}});
  return model;
}

ModelData AddSupport(ModelData model, const Rows& track) {
  Observations observations(model.description.system);
  observations.AddTrack("", track, 1.0);
  FitSupports(*std::move(observations).Finish(), model.units);
  model.description.sample = track(Eigen::seq(0, Eigen::last, track.rows() / 500 + 1), Eigen::all);
  return model;
}

Rows SampleTrack(const ModelData& model, const Vector& start, Index rows, double step,
                 std::uint64_t seed) {
  PathRecorder recorder;
  SimulatePaths(Model(model), start,
                {.duration = step * static_cast<double>(rows - 1),
                 .step = step,
                 .seed = seed,
                 .inner_step = std::min(step, 0.05)},
                recorder.MakeSink());
  return recorder.paths[0].states;
}

PathSink PathRecorder::MakeSink() {
  return [this](const PathPiece& piece) {
    if (piece.path == std::ssize(paths)) paths.emplace_back();
    ASSERT_EQ(piece.path + 1, std::ssize(paths)) << "paths must come in order";
    Path& path = paths.back();
    path.times.insert(path.times.end(), piece.times.begin(), piece.times.end());
    path.inside.insert(path.inside.end(), piece.inside.begin(), piece.inside.end());
    path.states.conservativeResize(std::ssize(path.times), piece.states.cols());
    path.states.bottomRows(piece.states.rows()) = piece.states;
  };
}

void ExpectError(const std::function<void()>& call, std::string_view substring, ErrorCode code) {
  try {
    call();
    ADD_FAILURE() << "nothing was refused for " << substring;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_THAT(error.what(), ::testing::HasSubstr(std::string(substring)));
  }
}

}  // namespace driftfield::known
