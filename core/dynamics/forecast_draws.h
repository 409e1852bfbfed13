// The posterior draws that the blocks of a fan's paths follow.
#pragma once

#include <vector>

#include "core/model/model_data.h"
#include "driftfield/dynamics.h"

namespace driftfield {

class ForecastDraws {
 public:
  // It is empty if the options exclude the fit's error, or if the model does not store all of it.
  ForecastDraws(const ModelData& model, const SimulationOptions& options,
                Index max_paths_per_block);

  bool empty() const { return draws_.empty(); }
  Index paths_per_block() const { return paths_per_block_; }
  const ModelData& GetModel(Index block) const { return draws_[block % draws_.size()]; }

 private:
  Index paths_per_block_;
  std::vector<ModelData> draws_;  // In antithetic pairs.
};

}  // namespace driftfield
