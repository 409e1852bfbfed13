#include "core/estimation/validation.h"

#include "core/estimation/state_validation.h"
#include "core/model/description_validation.h"
#include "core/model/model_validation.h"
#include "core/model/state_space_validation.h"
#include "core/numerics/field_checks.h"
#include "driftfield/fit.h"

namespace driftfield {

std::optional<std::string> FindValidationError(const ModelData& model) {
  try {
    CheckFit(model.description.GetObservedSystem(), model.description.options);
    CheckMember("description", [&] { ValidateDescription(model.description); });
    ValidateStateSpaceParts(model);
    ValidateUnits(model);
    ValidateGroups(model);
    CheckMember("append_state", [&] { ValidateAppendState(model); });
  } catch (const Error& error) {
    return error.what();
  } catch (const FieldError& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace driftfield
