// Argument checks that the dynamics functions share.
#pragma once

#include <utility>

#include "core/errors.h"
#include "driftfield/model.h"

namespace driftfield {

template <class... Arguments>
void Require(bool condition, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!condition) throw InvalidArgument(message, std::forward<Arguments>(arguments)...);
}

// `starts` holds one state in each row.
void CheckStarts(const Model& model, RowsView starts);

}  // namespace driftfield
