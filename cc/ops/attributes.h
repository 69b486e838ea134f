// Helpers that declare an op's attributes, and read them from a binding.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cc/core/dtype.h"
#include "cc/ops/shape.h"

namespace tfr {

template <class Enum>
std::string choices() {
  std::string names;
  for (const char* name : TfrNames<Enum>::kAll)
    names += (names.empty() ? "{'" : "', '") + std::string(name);
  return names + "'}";
}

template <class Enum>
std::string declare(const char* name, Enum usual) {
  return name + (": " + choices<Enum>()) + " = '" + TfrNames<Enum>::kAll[usual] + "'\n";
}

template <class Enum>
Enum parse(const std::string& word) {
  const auto& names = TfrNames<Enum>::kAll;
  const auto found = std::find(std::begin(names), std::end(names), word);
  if (found == std::end(names)) refuse("'" + word + "' is not one of " + choices<Enum>());
  return Enum(found - names);
}

// One of TensorFlow's dtypes, as the kernels store it.
struct Storage {
  TfrDtype dtype;
  int32_t parts;  // real numbers per value: 2 for a complex dtype, and otherwise 1
  bool is_bool;
};

// Reads an op's attributes by name. A method that takes `absent` returns that value if the op has
// no such attribute.
class Attributes {
 public:
  Attributes(TfrFindAttribute find, void* context) : find_(find), context_(context) {}

  std::vector<std::string> words(const char* name) const {
    std::vector<std::string> found;
    for (const char* text = find_(context_, name); text && *text; text += *text == ' ') {
      found.emplace_back(text, std::strcspn(text, " "));
      text += found.back().size();
    }
    return found;
  }

  template <class Enum>
  Enum choice(const char* name, Enum absent) const {
    const char* text = find_(context_, name);
    return text ? parse<Enum>(text) : absent;
  }

  int64_t integer(const char* name, int64_t absent) const {
    const char* text = find_(context_, name);
    return text ? std::atoll(text) : absent;
  }

  // A float is passed as its bits, so that parsing does not depend on the locale.
  double real(const char* name, float absent = 0) const {
    return bit_cast<float>(uint32_t(integer(name, bit_cast<uint32_t>(absent))));
  }

  Storage storage(const char* name) const {
    const std::string word = words(name).at(0);
    if (word == "complex64") return {kTfrFloat32, 2, false};
    if (word == "complex128") return {kTfrFloat64, 2, false};
    if (word == "bool") return {kTfrUint8, 1, true};
    return {parse<TfrDtype>(word), 1, false};
  }

 private:
  TfrFindAttribute find_;
  void* context_;
};

// Lists of dtypes, for declaring type attributes.
inline const std::string kFloats = "half, bfloat16, float, double";
inline const std::string kDifferentiable = kFloats + ", complex64, complex128";
inline const std::string kAnyDtype =
    kDifferentiable + ", int8, uint8, int16, uint16, int32, uint32, int64, uint64, bool";

}  // namespace tfr
