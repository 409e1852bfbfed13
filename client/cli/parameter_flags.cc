#include "client/cli/parameter_flags.h"

#include <absl/strings/str_replace.h>

#include <utility>
#include <vector>

#include "client/tables/text.h"

namespace driftfield::cli {

std::string RewriteParametersAsFlags(std::string_view message) {
  using tables::FormatOption;
  std::vector<std::pair<std::string, std::string>> replacements = {
      {"`method=auto`", FormatOption("method", "auto")},
      {"`method=paper`", FormatOption("method", "paper")},
      {"`smoothing_bandwidth`", FormatOption("eps1")},
      {"`kernel_bandwidth`", FormatOption("eps2")},
      {"`markov_bandwidth`", FormatOption("eps3")},
      {"`relative_tolerance`", FormatOption("rtol")},
      {"`absolute_tolerance`", FormatOption("atol")}};
  // These have a flag of the same name.
  for (const std::string name :
       {"centres", "columns", "coordinates", "covariates", "scan", "season", "start_time", "trend",
        "each", "eta", "group", "diffusion_equation", "drift_equation", "initial_values",
        "inner_step", "max_steps", "ridge", "ring", "structure"}) {
    replacements.emplace_back("`" + name + "`", FormatOption(name));
  }
  return absl::StrReplaceAll(std::string(message), replacements);
}

}  // namespace driftfield::cli
