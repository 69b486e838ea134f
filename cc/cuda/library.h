// Opens a shared library at run time, so that building and loading the ops need nothing from CUDA.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace tfr::cuda {

// The library is never closed.
class Library {
 public:
  explicit Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (!handle_) throw std::runtime_error(dlerror());
  }

  // A function looked up by name. CUDA's functions return a status and take only integers and
  // pointers, so they can be declared without CUDA's headers.
  template <class Result, class... Parameters>
  struct Function {
    Result (*call)(Parameters...);
    const char* name;

    Function(const Library& library, const char* name)
        : call(reinterpret_cast<decltype(call)>(dlsym(library.handle_, name))), name(name) {
      if (!call) throw std::runtime_error(dlerror());
    }
  };

 private:
  void* handle_;
};

}  // namespace tfr::cuda
