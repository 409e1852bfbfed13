// The service inside the calling process, with no socket, token, log or timeout. Other processes
// may use the same store concurrently.
#pragma once

#include <filesystem>
#include <memory>

namespace grpc {
class Channel;
}

namespace driftfield::server {

// $XDG_DATA_HOME/driftfield, or ~/.local/share/driftfield.
std::filesystem::path GetDefaultStoreDirectory();

// Takes its limits from the environment and the container, as driftd does, and applies the limit
// on threads to the whole process. The service lives as long as the channel. Throws Error if the
// store cannot be opened.
std::shared_ptr<grpc::Channel> OpenEmbeddedService(const std::filesystem::path& store_directory);

}  // namespace driftfield::server
