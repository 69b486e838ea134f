// The disk cache of compiled kernels. A file holds a checksum and then the compiled code. Each file
// is written under a temporary name and then renamed, so processes need no lock.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cc/cuda/compile.h"

namespace tfr::cuda {
namespace {

constexpr size_t kDigits = 32;

// The 128-bit FNV-1a hash, in hexadecimal.
std::string digest(const std::string& bytes) {
  __uint128_t hash = __uint128_t{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * ((__uint128_t{1} << 88) + 0x13b);
  std::string digits;
  for (; digits.size() < kDigits; hash >>= 4) digits += "0123456789abcdef"[hash & 15];
  return digits;
}

// Returns the cache file's path, or an empty string if the environment names no cache or home
// folder.
std::string path_of(const std::string& identity) {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  const std::string name = "/tf_resampler/cuda/" + digest(identity);
  if (cache && *cache) return cache + name;
  return home && *home ? home + ("/.cache" + name) : "";
}

}  // namespace

std::string read_cached(const std::string& identity) {
  std::FILE* file = std::fopen(path_of(identity).c_str(), "rbe");
  if (!file) return "";
  std::string bytes;
  char block[4096];
  while (const size_t count = std::fread(block, 1, sizeof block, file)) bytes.append(block, count);
  std::fclose(file);
  const std::string image = bytes.substr(lesser(kDigits, bytes.size()));
  return bytes.substr(0, kDigits) == digest(identity + image) ? image : "";
}

void write_cached(const std::string& identity, const std::string& image) {
  const std::string path = path_of(identity), bytes = digest(identity + image) + image;
  if (path.empty()) return;
  for (size_t end = 0; (end = path.find('/', end + 1)) != path.npos;)
    mkdir(path.substr(0, end).c_str(), 0777);
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const bool whole = write(file, bytes.data(), bytes.size()) == ssize_t(bytes.size());
  if (close(file) != 0 || !whole || std::rename(draft.c_str(), path.c_str()) != 0)
    unlink(draft.c_str());
}

}  // namespace tfr::cuda
