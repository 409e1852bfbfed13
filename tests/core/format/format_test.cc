// The envelope of the stored format, and the messages for invalid fields. Released files are
// covered by tests/integration/test_stored_formats.py.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <msgpack.hpp>
#include <span>

#include "core/estimation/append_state.h"
#include "core/model/model_data.h"
#include "driftfield/fit.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

const Model& GetFittedModel() {
  static const std::shared_ptr<const Model> model = [] {
    Observations observations(MakeSystem(2));
    observations.AddTrack("a", SimulateTrack(HopfDrift, Vector{{1, 0}}, {.row_count = 300}), 0.05);
    return Fit(std::move(observations));
  }();
  return *model;
}

msgpack::object MakeString(const char* text) { return msgpack::object(text); }

msgpack::object_kv& GetEntry(const msgpack::object& map, std::string_view key) {
  for (msgpack::object_kv& entry : std::span(map.via.map.ptr, map.via.map.size)) {
    if (entry.key.as<std::string>() == key) return entry;
  }
  throw std::out_of_range(std::string(key));
}

// A model with correlated noise, as a MessagePack tree that a test can edit.
class StoredModelTest : public testing::Test {
 protected:
  StoredModelTest() {
    ModelData data = GetFittedModel().data();
    data.noise_correlation = Matrix{{1, 0.5}, {0.5, 1}};
    bytes = Model(std::move(data)).Serialize();
    tree = msgpack::unpack(bytes.data(), bytes.size());
    body = &tree->via.array.ptr[2];
  }

  // [version, content].
  msgpack::object* GetSection(std::string_view key) const {
    return GetEntry(*body, key).val.via.array.ptr;
  }

  std::shared_ptr<const Model> DeserializeTree() const {
    msgpack::sbuffer buffer;
    msgpack::pack(buffer, *tree);
    return Model::Deserialize({buffer.data(), buffer.size()});
  }

  void ExpectError(const std::string& message) const {
    EXPECT_THAT([&] { DeserializeTree(); }, ThrowsErrorContaining(message));
  }

  std::string bytes;
  msgpack::object_handle tree;
  msgpack::object* body;
};

TEST_F(StoredModelTest, ListsOnlyTheFeaturesThatTheModelUses) {
  EXPECT_THAT(GetEntry(*body, "required_features").val.as<std::vector<std::string>>(),
              testing::ElementsAre("correlated_noise"));
  ModelData data = GetFittedModel().data();
  data.noise_correlation = {};
  EXPECT_EQ(Model(std::move(data)).Serialize().find("correlated_noise"), std::string::npos);
}

TEST_F(StoredModelTest, KeepsAndRequiresTheMeasurementModelAndColoredNoise) {
  Observations observations(MakeSystem(2));
  observations.AddTrack("a", SimulateTrack(HopfDrift, Vector{{1, 0}}, {.row_count = 300}), 0.05);
  ModelData data =
      Fit(std::move(observations), {.order = 1, .noise_model = NoiseModel::kColored})->data();
  data.measurement = {Vector{{1, 2}}, Vector{{3, 4}}, Vector{{0, 0}}, 0.01};
  data.colored_noise = {Vector{{0, 5}}, Vector{{0, 6}}};
  bytes = Model(data).Serialize();
  tree = msgpack::unpack(bytes.data(), bytes.size());
  EXPECT_THAT(
      GetEntry(tree->via.array.ptr[2], "required_features").val.as<std::vector<std::string>>(),
      testing::IsSupersetOf({"measurement_model", "colored_noise"}));
  const auto model = DeserializeTree();
  EXPECT_EQ(model->data().measurement.relative_variance, data.measurement.relative_variance);
  EXPECT_EQ(model->data().measurement.exposure, 0.01);
  EXPECT_EQ(model->data().colored_noise.correlation_time, data.colored_noise.correlation_time);
}

TEST_F(StoredModelTest, RejectsAnUnknownRequiredFeature) {
  GetEntry(*body, "required_features").val.via.array.ptr[0] = MakeString("future_feature");
  ExpectError("requires the feature 'future_feature', which this release does not have");
}

TEST_F(StoredModelTest, RejectsANewerVersionOfEachSection) {
  for (const std::string key : {"model", "description", "append_state"}) {
    ++GetSection(key)[0].via.u64;
    ExpectError("'" + key + "' section version 2");
    --GetSection(key)[0].via.u64;
  }
}

TEST_F(StoredModelTest, IgnoresAnUnknownKeyAndDefaultsAnAbsentOptionalKey) {
  EXPECT_EQ(DeserializeTree()->data().noise_correlation.size(), 4);
  GetEntry(GetSection("model")[1], "noise_correlation").key = MakeString("future_key");
  EXPECT_EQ(DeserializeTree()->data().noise_correlation.size(), 0);
}

TEST_F(StoredModelTest, NamesAnAbsentOrMistypedKey) {
  const msgpack::object& unit = GetEntry(GetSection("model")[1], "units").val.via.array.ptr[0];
  msgpack::object_kv& entry = GetEntry(GetEntry(unit, "support").val, "inside_level");
  entry.val = MakeString("text");
  ExpectError("model.units[0].support.inside_level = a string, expected a number");
  entry.key = MakeString("future_key");
  ExpectError("model.units[0].support.inside_level = absent, expected a value");
}

TEST_F(StoredModelTest, MigratesFormat1) {
  const msgpack::object& model_section = GetSection("model")[1];
  msgpack::object_kv entries[] = {{MakeString("description"), GetSection("description")[1]},
                                  GetEntry(model_section, "units"),
                                  GetEntry(model_section, "noise_correlation"),
                                  {MakeString("memory"), GetSection("append_state")[1]}};
  tree->via.array.ptr[1] = msgpack::object(1);
  body->via.map = {std::size(entries), entries};
  EXPECT_TRUE(DeserializeTree()->Serialize() == bytes);
}

TEST(ValidationTest, NamesTheFieldItsValueAndTheExpectedValue) {
  using Edit = std::function<void(ModelData&, AppendState&)>;
  const std::pair<Edit, std::string> cases[] = {
      {[](ModelData& model, AppendState&) { model.description.gap_rows = 301; },
       "description.gap_rows = 301, expected a value in [0, 300]"},
      {[](ModelData& model, AppendState&) { model.description.equations[1].inputs = {"\xff"}; },
       "description.equations[1].inputs[0] = 1 bytes that are not UTF-8"},
      {[](ModelData& model, AppendState&) { model.units[0].sites[0].inputs[1] = 2; },
       "units[0].sites[0].inputs[1] = 2, expected a value in [0, 1]"},
      {[](ModelData& model, AppendState&) {
         model.units[0].sites[0].outputs = {0, 0};
       },
       "sites that output coordinate 0 = 2, expected 1"},
      {[](ModelData& model, AppendState&) { model.units[0].drift.coefficients(0, 1) = NAN; },
       "units[0].drift.coefficients[0, 1] = nan, expected a finite number"},
      {[](ModelData& model, AppendState&) { model.units[0].uncertainty.pop_back(); },
       "units[0].uncertainty.size = 1, expected 2"},
      {[](ModelData& model, AppendState&) { model.noise_correlation = Matrix::Ones(2, 3); },
       "noise_correlation.shape = 2 x 3, expected 2 x 2"},
      {[](ModelData& model, AppendState&) { model.description.order = 2; },
       "expected positions and then their velocities"},
      {[](ModelData& model, AppendState&) { model.measurement.variance = Vector::Ones(2); },
       "measurement.relative_variance.size = 0, expected 2"},
      {[](ModelData& model, AppendState&) {
         model.colored_noise = {Vector::Zero(2), Vector::Ones(2)};
       },
       "colored_noise.correlation_time[0] = 0"},
      {[](ModelData&, AppendState& state) {
         state.retained_rows.rows.states.row(3).setConstant(NAN);
       },
       "states = a row without values"},
      {[](ModelData&, AppendState& state) { state.retained_rows.rows.steps[7] = -0.5; },
       "append_state.retained_rows.rows.steps[7] = -0.5, expected a non-negative finite number"},
      {[](ModelData&, AppendState& state) { state.auto_state.settings.filter_pole[1] = 1; },
       "append_state.auto_state.settings.filter_pole[1] = 1, expected a value in [0, 1)"},
      {[](ModelData&, AppendState& state) {
         state.auto_state.units[0].drift[1].candidates.models[0][0].variance = 0;
       },
       "units[0].drift[1].candidates.models[0][0].variance = 0, expected a positive"}};
  for (const auto& [edit, expected_message] : cases) {
    ModelData data = GetFittedModel().data();
    const auto state = std::make_shared<AppendState>(*data.append_state);
    data.append_state = state;
    edit(data, *state);
    const std::string bytes = Model(std::move(data)).Serialize();
    EXPECT_THAT([&] { Model::Deserialize(bytes); }, ThrowsErrorContaining(expected_message));
  }
}

}  // namespace
}  // namespace driftfield
