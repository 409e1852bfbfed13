#include "core/model/model_validation.h"

#include <fmt/core.h>

#include "core/basis/basis_validation.h"
#include "core/data/system.h"
#include "core/model/noise_validation.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

void ValidateUnit(const Unit& unit, const Description& description) {
  const Index dimension = description.system.dimension();
  CheckSize("sites", std::ssize(unit.sites), 1, dimension);
  const Index input_count = std::ssize(unit.input_map.inputs);
  const Index output_count = std::ssize(unit.sites.front().outputs);
  CheckSize("input_map.inputs", input_count, 0, kMaxInputs);
  CheckSize("sites[0].outputs", output_count, 1, kMaxInputs);
  CheckValue("support.covariate_count", unit.support.covariate_count,
             MakeIntegerRange(0, input_count));
  if (!description.system.covariates.empty()) {
    CheckSize("sites", std::ssize(unit.sites), 1);
    CheckSize("support.extra_outputs", std::ssize(unit.support.extra_outputs), 0);
  }
  CheckElements("sites", unit.sites, [&](const Site& site, Index) {
    CheckSize("inputs", std::ssize(site.inputs), input_count);
    CheckSize("outputs", std::ssize(site.outputs), output_count);
    CheckElements("inputs", site.inputs, [&](int input, Index j) {
      const bool is_covariate = j >= input_count - unit.support.covariate_count;
      CheckValue("", input,
                 is_covariate ? MakeIntegerRange(dimension, description.system.point_size() - 1)
                              : MakeIndexRange(dimension));
    });
    CheckValues("outputs", site.outputs, MakeIndexRange(dimension));
  });
  CheckMember("input_map", [&] { ValidateInputMap(unit.input_map); });
  const Index feature_count = unit.input_map.feature_count();
  CheckMember("drift", [&] { ValidateField(unit.drift, feature_count, output_count); });
  CheckMember("log_diffusion",
              [&] { ValidateField(unit.log_diffusion, feature_count, output_count); });
  if (description.has_standard_errors || !unit.uncertainty.empty()) {
    CheckSize("uncertainty", std::ssize(unit.uncertainty), output_count);
  }
  CheckElements("uncertainty", unit.uncertainty, [&](const Uncertainty& uncertainty, Index) {
    ValidateUncertainty(uncertainty, feature_count);
  });
  if (!unit.diffusion_uncertainty.empty())
    CheckSize("diffusion_uncertainty", std::ssize(unit.diffusion_uncertainty), output_count);
  CheckElements("diffusion_uncertainty", unit.diffusion_uncertainty,
                [&](const Uncertainty& each, Index) { ValidateUncertainty(each, feature_count); });
  ValidateNoiseTerms(unit);
  if (description.order == 2) CheckSize("jumps", std::ssize(unit.jumps), 0);
  // Its entries are those of the coordinates in order, and it blends into the constant correlation.
  if (unit.diffusion_matrix) {
    CheckSize("sites[0].outputs", output_count, description.order == 1 ? dimension : 0);
    CheckElements("sites[0].outputs", unit.sites.front().outputs,
                  [](int output, Index k) { CheckValue("", output, MakeIntegerRange(k, k)); });
  }
  CheckMember("support", [&] { ValidateSupport(unit); });
}

void ValidateOutputCoverage(const std::vector<Unit>& units, Index dimension) {
  std::vector<int> site_counts(dimension);
  for (const Unit& unit : units) {
    for (const Site& site : unit.sites) {
      for (const int output : site.outputs) ++site_counts[output];
    }
  }
  for (Index i = 0; i < dimension; ++i) {
    if (site_counts[i] == 1) continue;
    throw FieldError(fmt::format("the number of sites that output coordinate {}", i),
                     fmt::format("{}", site_counts[i]), "1");
  }
}

// Under a declared structure, the estimators pair the model's units with the structure's by index.
void ValidateUnitsMatchStructure(const std::vector<Unit>& units, const Structure& structure) {
  const std::vector<std::vector<int>> coordinates = GroupCoordinatesByUnit(structure);
  CheckSize("units", std::ssize(units), std::ssize(coordinates));
  CheckElements("units", units, [&](const Unit& unit, Index u) {
    CheckSize("sites[0].outputs", unit.drift.output_count(), 1);
    CheckSize("input_map.inputs", std::ssize(unit.input_map.inputs),
              std::ssize(structure.inputs[coordinates[u].front()]));
  });
}

}  // namespace

void ValidateSupport(const Unit& unit) {
  const Support& support = unit.support;
  const Index output_count = std::ssize(unit.sites.front().outputs);
  CheckSize("extra_outputs", std::ssize(support.extra_outputs), 0, output_count);
  CheckValues("extra_outputs", support.extra_outputs, MakeIndexRange(output_count));
  CheckSize("extra_map.inputs", std::ssize(support.extra_map.inputs),
            std::ssize(support.extra_outputs));
  CheckMember("extra_map", [&] { ValidateInputMap(support.extra_map); });
  const Index ellipsoid_count = std::min(support.centres.cols(), Support::kMaxEllipsoids);
  if (ellipsoid_count == 0) return;
  for (Index output = 0; output < output_count; ++output) {
    if (FindOwnColumn(unit, output) >= 0) continue;
    throw FieldError("extra_outputs", fmt::format("a list without output {}", output),
                     "every output that is not an input");
  }
  const Index f = MakeEllipsoidMap(unit).feature_count();
  CheckMatrix("centres", support.centres, f, ellipsoid_count);
  CheckMatrix("whiteners", support.whiteners, f * (f + 1) / 2, ellipsoid_count);
  CheckValue("inside_level", support.inside_level, {DBL_MIN, 1, "a value in (0, 1]"});
  CheckValue("restoring_rate", support.restoring_rate, kNonNegative);
  CheckVector("far_log_diffusion", support.far_log_diffusion, output_count);
  CheckVector("max_log_diffusion", support.max_log_diffusion, output_count);
}

void ValidateUnits(const ModelData& model) {
  const System& system = model.description.system;
  CheckElements("units", model.units,
                [&](const Unit& unit, Index) { ValidateUnit(unit, model.description); });
  ValidateOutputCoverage(model.units, system.dimension());
  if (!system.structure.empty()) ValidateUnitsMatchStructure(model.units, system.structure);
  if (model.noise_correlation.size() > 0 || model.units.front().diffusion_matrix) {
    // A declared structure has independent noises.
    const Index side = system.structure.empty() ? system.dimension() : 0;
    CheckMatrix("noise_correlation", model.noise_correlation, side, side,
                {-1 - 1e-9, 1 + 1e-9, "a value in [-1, 1]"});
  }
}

}  // namespace driftfield
