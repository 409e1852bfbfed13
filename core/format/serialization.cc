// Writes a model in the current format, which schema.h defines.
#include <msgpack.hpp>
#include <string>
#include <vector>

#include "core/format/schema.h"
#include "core/format/value_traits.h"
#include "driftfield/model.h"

namespace driftfield {
namespace {

template <class T>
std::size_t CountHeapBytes(const T& value) {
  std::size_t byte_count = 0;
  if constexpr (StoredDense<T>) {
    byte_count = sizeof(double) * value.size();
  } else if constexpr (std::same_as<T, std::string>) {
    byte_count = value.size();
  } else if constexpr (StoredList<T>) {
    for (const auto& element : value) byte_count += sizeof(element) + CountHeapBytes(element);
  } else if constexpr (StoredOptional<T>) {
    if (value) byte_count = CountHeapBytes(*value);
  } else if constexpr (!StoredNumber<T>) {
    ForEachMember(value, [&](const char*, const auto& member, auto...) {
      byte_count += CountHeapBytes(member);
    });
  }
  return byte_count;
}

class ModelWriter {
 public:
  explicit ModelWriter(std::size_t expected_size) { bytes_.reserve(expected_size); }

  // msgpack's stream interface.
  void write(const char* data, std::size_t size) { bytes_.append(data, size); }

  std::string WriteModel(const ModelData& model) && {
    std::vector<std::string> feature_names;
    for (const RequiredFeature& feature : kRequiredFeatures) {
      if (feature.is_used_by(model)) feature_names.emplace_back(feature.name);
    }
    packer_.pack_array(3);
    WriteString(kModelMagic);
    WriteValue(kFormatVersion);
    packer_.pack_map(4);
    WriteString(kRequiredFeaturesKey);
    WriteValue(feature_names);
    WriteSection(kModelSection, model);
    WriteSection(kDescriptionSection, model.description);
    WriteSection(kAppendStateSection, *model.append_state);
    return std::move(bytes_);
  }

 private:
  void WriteString(std::string_view text) {
    packer_.pack_str(text.size()).pack_str_body(text.data(), text.size());
  }

  template <class T>
  void WriteSection(const Section& section, const T& content) {
    WriteString(section.key);
    packer_.pack_array(2);
    WriteValue(section.version);
    WriteValue(content);
  }

  template <class T>
  void WriteValue(const T& value) {
    if constexpr (std::same_as<T, double>) {
      packer_.pack_double(value);
    } else if constexpr (StoredNumber<T>) {
      packer_.pack_int64(static_cast<std::int64_t>(value));
    } else if constexpr (std::same_as<T, std::string>) {
      WriteString(value);
    } else if constexpr (StoredOptional<T>) {
      value ? WriteValue(*value) : void(packer_.pack_nil());
    } else if constexpr (StoredDense<T>) {
      const std::size_t size = sizeof(double) * value.size();
      packer_.pack_array(3).pack_int64(value.rows()).pack_int64(value.cols()).pack_bin(size);
      packer_.pack_bin_body(reinterpret_cast<const char*>(value.data()), size);
    } else if constexpr (StoredList<T>) {
      packer_.pack_array(value.size());
      for (const auto& element : value) WriteValue(element);
    } else {
      std::uint32_t member_count = 0;
      ForEachMember(value, [&](const char*, const auto&, auto...) { ++member_count; });
      packer_.pack_map(member_count);
      ForEachMember(value, [&](const char* key, const auto& member, auto...) {
        WriteString(key);
        WriteValue(member);
      });
    }
  }

  std::string bytes_;
  msgpack::packer<ModelWriter> packer_{*this};
};

}  // namespace

std::size_t Model::MemoryBytes() const {
  const std::size_t append_state_bytes =
      data_->append_state ? sizeof(AppendState) + CountHeapBytes(*data_->append_state) : 0;
  return sizeof(ModelData) + CountHeapBytes(*data_) + CountHeapBytes(data_->description) +
         append_state_bytes;
}

std::string Model::Serialize() const {
  if (!data_->append_state)
    throw Error(ErrorCode::kFailedPrecondition, "one group's law cannot be stored alone");
  return ModelWriter(2 * MemoryBytes()).WriteModel(*data_);
}

}  // namespace driftfield
