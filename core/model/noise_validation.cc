#include "core/model/noise_validation.h"

#include "core/basis/basis_validation.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

void ValidateJumpComponents(const std::vector<JumpComponent>& components) {
  constexpr double kMax = 1e200;
  CheckSize("components", std::ssize(components), 0, JumpProcess::kMaxComponentCount);
  CheckElements("components", components, [&](const JumpComponent& component, Index) {
    CheckValue("rate", component.rate, {DBL_MIN, kMax});
    CheckValue("mean_size", component.mean_size, {-kMax, kMax});
    CheckValue("size_sd", component.size_sd, {DBL_MIN, kMax});
  });
}

void ValidateJumpProcess(const JumpProcess& process) {
  ValidateJumpComponents(process.components);
  CheckValue("reference_diffusion", process.reference_diffusion, kNonNegative);
  const Index max_group = process.components.empty() ? -1 : JumpProcess::kMaxGroupSize - 1;
  CheckValue("group", process.group, MakeIntegerRange(-1, max_group));
  CheckValue("shared_rate", process.shared_rate,
             {0, process.group < 0 ? 0 : (1 + 1e-9) * process.ComputeRate()});
  CheckVector("size_loadings", process.size_loadings,
              std::min(process.size_loadings.size(), JumpProcess::kMaxGroupSize),
              {-1 - 1e-9, 1 + 1e-9, "a value in [-1, 1]"});
}

}  // namespace

void ValidateNoiseTerms(const Unit& unit) {
  const Index output_count = unit.drift.output_count();
  if (!unit.jumps.empty()) CheckSize("jumps", std::ssize(unit.jumps), output_count);
  CheckElements("jumps", unit.jumps,
                [](const JumpProcess& process, Index) { ValidateJumpProcess(process); });
  CheckSize("boundaries", std::ssize(unit.boundaries), 0, 2 * output_count);
  CheckElements("boundaries", unit.boundaries, [&](const Boundary& boundary, Index) {
    CheckValue("output", boundary.output, MakeIndexRange(output_count));
    CheckValue("position", boundary.position, kFinite);
  });
  if (!unit.diffusion_matrix) return;
  CheckSize("sites", std::ssize(unit.sites), 1);
  CheckSize("sites[0].outputs", output_count, 2, DiffusionMatrix::kMaxSize);
  const Index feature_count = unit.input_map.feature_count();
  CheckMember("diffusion_matrix.log_scales", [&] {
    ValidateField(unit.diffusion_matrix->log_scales, feature_count, output_count);
  });
  CheckMember("diffusion_matrix.logarithm", [&] {
    ValidateField(unit.diffusion_matrix->logarithm, feature_count,
                  output_count * (output_count + 1) / 2);
  });
}

void ValidateJumps(const Jumps& jumps) {
  ValidateJumpComponents(jumps.components);
  CheckValue("rate", jumps.rate, kPositive);
  CheckValue("rate_standard_error", jumps.rate_standard_error, kNonNegative);
  CheckValue("mean_size", jumps.mean_size, kFinite);
  CheckValue("mean_size_standard_error", jumps.mean_size_standard_error, kNonNegative);
  CheckValue("size_sd", jumps.size_sd, kNonNegative);
  CheckValue("size_sd_standard_error", jumps.size_sd_standard_error, kNonNegative);
  CheckValue("reference_diffusion", jumps.reference_diffusion, kNonNegative);
  CheckValue("shared_rate", jumps.shared_rate, kNonNegative);
}

}  // namespace driftfield
