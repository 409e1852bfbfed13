// A fixture whose tests run once for each instruction set that this processor has.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

namespace driftfield {

class SimdTargetTest : public testing::TestWithParam<std::int64_t> {
 protected:
  SimdTargetTest() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~SimdTargetTest() override { hwy::SetSupportedTargetsForTest(0); }
};

#define DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(Suite)                 \
  INSTANTIATE_TEST_SUITE_P(                                            \
      , Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
      [](const auto& test) { return std::string(hwy::TargetName(test.param)); })

}  // namespace driftfield
