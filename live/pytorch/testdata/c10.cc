// A stand-in for PyTorch's libc10_cuda.so: its two exceptions, and a caller that catches them.
#include <cstdint>
#include <string>

namespace c10 {
struct SourceLocation {
  const char *function, *file;
  uint32_t line;
};

struct Error : std::exception {
  Error(SourceLocation where, std::string message);
  const char *what() const noexcept override { return text.c_str(); }
  std::string text;
};
Error::Error(SourceLocation, std::string message) : text(std::move(message)) {}

struct OutOfMemoryError : Error {};
}  // namespace c10

// call returns a hook's result, or 0 and the exception as Python would name it.
extern "C" void *call(void *(*hook)(size_t, int, void *), size_t size, void *stream, char error[1024]) {
  try {
    return hook(size, 0, stream);
  } catch (const c10::OutOfMemoryError &e) {
    snprintf(error, 1024, "OutOfMemoryError: %s", e.what());
  } catch (const c10::Error &e) {
    snprintf(error, 1024, "RuntimeError: %s", e.what());
  }
  return nullptr;
}
