//go:build cgo && linux

// The functions that PyTorch and allocsim_torch.py call. They stand between those and Go for two
// reasons: a C++ exception must not unwind through Go frames, and a forked child, such as a
// DataLoader worker, has none of Go's threads and must not enter Go at all.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"

static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

// PyTorch's exceptions are made with its own code, found at run time, so that the library is built
// without PyTorch and is not tied to one release of it.
typedef struct {
  const char *function, *file;
  uint32_t line;
} source_location;

static struct {
  void (*make_string)(void *string, const char *text, void *allocator);
  void (*end_string)(void *string);
  void (*make_error)(void *error, source_location where, void *string);
  void *(*allocate_exception)(size_t size);
  void (*throw_exception)(void *error, void *type, void (*end)(void *));
  void *error_type, *out_of_memory_type;
} cxx;

#define STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"

// find_exceptions returns a symbol that PyTorch's library lacks, or NULL.
static const char *find_exceptions(void *library) {
  const struct {
    void *to;
    const char *symbol;
  } wanted[] = {
      {&cxx.make_string, "_Z" STRING "C1EPKcRKS3_"},
      {&cxx.end_string, "_Z" STRING "D1Ev"},
      {&cxx.make_error, "_ZN3c105ErrorC2ENS_14SourceLocationE" STRING "E"},
      {&cxx.allocate_exception, "__cxa_allocate_exception"},
      {&cxx.throw_exception, "__cxa_throw"},
      {&cxx.error_type, "_ZTIN3c105ErrorE"},
      {&cxx.out_of_memory_type, "_ZTIN3c1016OutOfMemoryErrorE"},
  };
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
    void *found = dlsym(library, wanted[i].symbol);
    if (!found) return wanted[i].symbol;
    memcpy(wanted[i].to, &found, sizeof found);
  }
  return NULL;
}

// end_error calls the virtual destructor, which comes first in an exception's table.
static void end_error(void *error) { (**(void (***)(void *))error)(error); }

// throw_if throws a c10::Error or c10::OutOfMemoryError, which adds no field to it, if there is a message.
static void throw_if(char *message, void *type) {
  if (!message) return;
  enum { ample_size = 1024 };
  void *string[8], *allocator = NULL, *error = cxx.allocate_exception(ample_size);
  cxx.make_string(string, message, &allocator);
  free(message);
  cxx.make_error(error, (source_location){"allocsim", "liballocsim.so", 0}, string);
  cxx.end_string(string);
  cxx.throw_exception(error, type, end_error);
}

// answer_with keeps a text until the thread's next one, for Python to copy.
static const char *answer_with(char *text) {
  static __thread char *kept;
  free(kept);
  return kept = text;
}

// Entering Go costs more than a policy's Free, so frees on the default stream wait here until
// something else enters. The policy sees the same calls in the same order.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static frees waiting;

static frees *enter(void) {
  pthread_mutex_lock(&lock);
  return &waiting;
}

static void leave(void) { pthread_mutex_unlock(&lock); }

static void flush_frees(void) {
  if (enter()->count > 0) allocsimFree(&waiting);
  leave();
}

// allocsim_install returns NULL, or why the policy cannot be used. c10 is the path of libc10_cuda.so.
const char *allocsim_install(char *spec, char *limit, const char *c10) {
  if (forked) return "allocsim: a forked process cannot install a policy if its parent has loaded the library";
  void *library = dlopen(c10, RTLD_NOW);
  const char *missing = library ? find_exceptions(library) : dlerror();
  if (!missing) return answer_with(allocsimInstall(spec, limit));
  char text[1024];
  snprintf(text, sizeof text, "allocsim: PyTorch 2.7 or later for CUDA is needed, and this one lacks %s", missing);
  return answer_with(strdup(text));
}

// allocsim_stats returns JSON, or NULL in a forked process.
const char *allocsim_stats(int device) {
  if (forked) return NULL;
  flush_frees();
  return answer_with(allocsimStats(device));
}

void allocsim_reset_peaks(int device) {
  if (forked) return;
  flush_frees();
  allocsimResetPeaks(device);
}

void *allocsim_alloc(size_t size, int device, void *stream) {
  if (size == 0) return NULL;
  if (forked) throw_if(strdup("allocsim: a forked process cannot use CUDA: start it with the 'spawn' method"), cxx.error_type);
  answer a = allocsimAllocate(enter(), size, device, (uintptr_t)stream);
  leave();
  throw_if(a.error, a.out_of_memory ? cxx.out_of_memory_type : cxx.error_type);
  return (void *)a.address;
}

void allocsim_free(void *address, size_t size, int device, void *stream) {
  if (!address || forked) return;
  enter();
  waiting.addresses[waiting.count] = (uintptr_t)address;
  waiting.devices[waiting.count++] = device;
  if (stream || waiting.count == most_frees) allocsimFree(&waiting);
  leave();
}

void allocsim_record_stream(void *address, void *stream) {
  if (!forked) allocsimRecordStream((uintptr_t)address, (uintptr_t)stream);
}

void allocsim_empty_cache(void) {
  if (forked) return;
  flush_frees();
  throw_if(allocsimEmptyCache(), cxx.error_type);
}

void allocsim_set_fraction(double fraction, int device) {
  if (!forked) throw_if(allocsimSetFraction(fraction, device), cxx.error_type);
}

void allocsim_begin_pool(void) {
  if (!forked) throw_if(allocsimRefusePool(), cxx.error_type);
}
