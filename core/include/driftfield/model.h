// A fitted model: an immutable value, safe to use from any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/description.h"
#include "driftfield/types.h"

namespace driftfield {

// The outputs to evaluate besides the drift and `inside`.
struct Wanted {
  bool standard_errors = false;
  bool diffusion = false;
  bool jacobians = false;
};

// One row for each point. Parts that were not asked for are empty.
struct Evaluation {
  Rows drift;                        // n x d.
  std::vector<std::uint8_t> inside;  // 1 where the data support the estimate.
  Rows standard_errors;              // n x d.
  // D = G G' / 2. n x (d * d), row-major; under a declared structure, its diagonal, n x d.
  Rows diffusion;
  // dV_i / dx_j. n x (d * d), row-major; under a declared structure, each coordinate's
  // derivatives by its own inputs, one coordinate after another.
  Rows jacobians;
  // With both the standard errors and the diffusion: n x d, the standard errors of D_ii. NaN for a
  // model of release 0.1.0.
  Rows diffusion_errors;
  Rows jacobian_errors;  // With both the standard errors and the Jacobians: laid out as those.
};

struct ModelData;

class Model {
 public:
  explicit Model(ModelData data);
  ~Model();

  const Description& description() const;
  Index dimension() const { return description().system.dimension(); }

  // `points` is n x System::point_size(): the d coordinates, and then any covariates. Uses all
  // cores when there are many. Throws Error on a wrong shape or a value that is not finite.
  Evaluation Evaluate(RowsView points, Wanted wanted = {}, const Progress& progress = {}) const;

  // The bytes hold a format version, and all that `Append` needs.
  std::string Serialize() const;

  // Validates every field, so the bytes may be untrusted. Reads all released formats. Throws Error.
  static std::shared_ptr<const Model> Deserialize(std::string_view bytes);

  std::size_t MemoryBytes() const;

  // For the library's own use.
  const ModelData& data() const { return *data_; }

 private:
  std::unique_ptr<const ModelData> data_;
};

}  // namespace driftfield
