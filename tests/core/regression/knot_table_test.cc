#include "core/regression/knot_table.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/core/simd_target_test.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

class KnotTableTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(KnotTableTest);

TEST_P(KnotTableTest, SumsMatchDoublePrecision) {
  constexpr Index kKnotCount = 20;
  std::mt19937_64 random(2);
  for (const Index function_count : {1, 64, 150}) {
    const Matrix values = SampleNormalMatrix(kKnotCount, function_count, random);
    const KnotTable table(values);
    Matrix weights = SampleNormalMatrix(kKnotCount, 2, random);
    weights(kKnotCount - 1, 1) = 0;
    const Matrix products = table.Multiply(weights);
    const Eigen::ArrayXd forms = table.ComputeQuadraticForms(weights.col(0), weights.col(1));
    ASSERT_EQ(forms.size(), function_count);
    for (Index i = 0; i < function_count; ++i) {
      double expected = 0;
      for (Index k = 0; k < kKnotCount; ++k) {
        expected += values(k, i) * (weights(k, 0) * values(k, i) +
                                    weights(k, 1) * values((k + 1) % kKnotCount, i));
      }
      EXPECT_NEAR(forms[i], expected, 2e-5);
      EXPECT_NEAR(products(i, 1), values.col(i).dot(weights.col(1)), 1e-5);
    }
  }
}

}  // namespace
}  // namespace driftfield
