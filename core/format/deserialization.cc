// Reads a model in any released format. schema.h defines the current one.
#include <algorithm>
#include <msgpack.hpp>
#include <string>

#include "core/data/system.h"
#include "core/errors.h"
#include "core/estimation/validation.h"
#include "core/format/value_reader.h"
#include "driftfield/model.h"

namespace driftfield {
namespace {

constexpr int kMaxNestingDepth = 32;
constexpr int kMaxVersion = std::numeric_limits<int>::max();

// The unpacker allocates whatever a length declares. A first pass, which allocates nothing,
// verifies that every declared element is present.
struct NestingVisitor : msgpack::null_visitor {
  bool start_array(std::uint32_t) { return ++depth <= kMaxNestingDepth; }
  bool start_map(std::uint32_t) { return ++depth <= kMaxNestingDepth; }
  bool end_array() { return --depth >= 0; }
  bool end_map() { return --depth >= 0; }

  int depth = 0;
};

// The result refers to `bytes`.
msgpack::object_handle ParseMessagePack(std::string_view bytes) {
  std::size_t offset = 0;
  try {
    NestingVisitor visitor;
    if (msgpack::parse(bytes.data(), bytes.size(), offset, visitor) && offset == bytes.size()) {
      const auto refer_to_input = [](msgpack::type::object_type, std::size_t, void*) {
        return true;
      };
      return msgpack::unpack(bytes.data(), bytes.size(), refer_to_input);
    }
  } catch (const msgpack::unpack_error&) {  // Reported below.
  }
  throw DataLoss(
      "the model is damaged or truncated, or these bytes are not a model: MessagePack parsing "
      "failed at byte {} of {}",
      offset, bytes.size());
}

// The content of each section, in that section's current version.
struct SectionContents {
  const msgpack::object* model;
  const msgpack::object* description;
  const msgpack::object* append_state;
};

// Format 1 is one map: the members of version 1 of the model section, with version 1 of the other
// two sections nested among them. It has no required features.
SectionContents MigrateFormat1(const msgpack::object& body) {
  static_assert(kModelSection.version == 1 && kDescriptionSection.version == 1 &&
                    kAppendStateSection.version == 1,
                "a new section version needs a migration from version 1");
  return {&body, FindMember(body, "description"), FindMember(body, "memory")};
}

void CheckVersionIsSupported(std::string_view name, std::int64_t version, int max_version) {
  if (version <= max_version) return;
  throw FailedPrecondition(
      "the model has {} version {}, and this release reads versions up to {}; use a newer release",
      name, version, max_version);
}

void CheckFeatureIsSupported(std::string_view name) {
  if (std::ranges::count(kRequiredFeatures, name, &RequiredFeature::name) > 0) return;
  throw FailedPrecondition(
      "the model requires the feature '{}', which this release does not have; use a newer release",
      IsUtf8(name) ? name : "?");
}

const msgpack::object* FindSection(const msgpack::object& body, const Section& section) {
  const msgpack::object& stored = *FindMember(body, section.key);
  CheckMember(section.key, [&] {
    const std::int64_t version = ReadInteger(ReadArray(stored, 2)[0], 1, kMaxVersion);
    CheckVersionIsSupported(fmt::format("'{}' section", section.key), version, section.version);
  });
  return &ReadArray(stored)[1];
}

SectionContents FindSections(const msgpack::object& root) {
  std::int64_t version = 0;
  CheckMember("header", [&] {
    const auto parts = ReadArray(root, 3);
    if (ReadString(parts[0]) != kModelMagic) {
      throw FieldError("magic", "another string", fmt::format("'{}'", kModelMagic));
    }
    version = ReadInteger(parts[1], 1, kMaxVersion);
  });
  CheckVersionIsSupported("format", version, kFormatVersion);
  const msgpack::object& body = ReadArray(root)[2];
  if (version == 1) return MigrateFormat1(body);

  const msgpack::object& feature_names = *FindMember(body, kRequiredFeaturesKey);
  CheckMember(kRequiredFeaturesKey, [&] {
    for (const auto& name : ReadArray(feature_names)) CheckFeatureIsSupported(ReadString(name));
  });
  return {FindSection(body, kModelSection), FindSection(body, kDescriptionSection),
          FindSection(body, kAppendStateSection)};
}

ModelData ReadModelData(const msgpack::object& root) {
  const SectionContents sections = FindSections(root);
  ModelData model;
  auto append_state = std::make_shared<AppendState>();
  CheckMember(kModelSection.key, [&] { ReadValue(*sections.model, model); });
  CheckMember(kDescriptionSection.key,
              [&] { ReadValue(*sections.description, model.description); });
  CheckMember(kAppendStateSection.key, [&] { ReadValue(*sections.append_state, *append_state); });
  model.append_state = std::move(append_state);
  return model;
}

}  // namespace

std::shared_ptr<const Model> Model::Deserialize(std::string_view bytes) {
  const msgpack::object_handle parsed = ParseMessagePack(bytes);
  std::optional<std::string> error;
  try {
    ModelData model = ReadModelData(*parsed);
    error = FindValidationError(model);
    if (!error) return std::make_shared<const Model>(std::move(model));
  } catch (const FieldError& field_error) {
    error = field_error.what();
  }
  throw DataLoss("the model is damaged: {}", *error);
}

}  // namespace driftfield
