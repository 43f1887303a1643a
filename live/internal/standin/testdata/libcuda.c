// A stand-in for NVIDIA's driver library: one device of 1 GiB, over host memory.
//
// It refuses what NVIDIA's documentation forbids or leaves undefined. Queued work runs as late as it
// may, when something waits for it, so a missing wait shows as wrong data or an illegal address.
// Callers must take turns. These environment variables make it misbehave:
//
//   STANDIN_NO_DEVICE    cuInit finds no device
//   STANDIN_TAKEN        another process has taken this many bytes since cuMemGetInfo answered
//   STANDIN_SHORT_COPY   copies leave out their last word
//   STANDIN_LOSSY_UNMAP  physical memory loses its contents when it is unmapped
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef uint64_t u64;
enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, INVALID_DEVICE, INVALID_IMAGE = 200, INVALID_CONTEXT,
       INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };
enum { PAGE = 2 << 20, MEMORY = 1 << 30, MOST = 4096 };

#define NEED(condition, error) do { if (!(condition)) return error; } while (0)
#define IN_CONTEXT() do { NEED(started, NOT_INITIALIZED); NEED(depth > 0 && retained, INVALID_CONTEXT); NEED(!sticky, sticky); } while (0)
#define EACH(item, table) for (__typeof__(&table[0]) item = table; item < table + MOST; item++)

static bool started;
static int retained, sticky;
static __thread int depth;
static u64 used;

// In each table, an item with a size of 0 is vacant.
static struct handle { u64 size; int file, mappings; bool released; } handles[MOST];
static struct extent { u64 at, size; struct handle *handle; bool accessible; } regions[MOST], ranges[MOST], mappings[MOST];

static struct extent *holding(struct extent *table, u64 at) {
  EACH(e, table) if (at >= e->at && at - e->at < e->size) return e;
  return NULL;
}

static struct extent *vacant(struct extent *table) {
  EACH(e, table) if (!e->size) return e;
  abort();
}

static bool overlaps(struct extent *table, u64 at, u64 size) {
  EACH(e, table) if (e->size && e->at < at + size && at < e->at + e->size) return true;
  return false;
}

static bool usable(u64 at, u64 size) {
  struct extent *e = holding(regions, at);
  if (e) return at + size <= e->at + e->size;
  for (u64 end = at + size; at < end; at = e->at + e->size)
    if (!(e = holding(mappings, at)) || !e->accessible) return false;
  return true;
}

static bool room_for(u64 size) {
  const char *taken = getenv("STANDIN_TAKEN");
  return size <= MEMORY && used + size + (taken ? atoll(taken) : 0) <= MEMORY;
}

static u64 addresses(u64 size, int protection) {
  u64 at = (u64)mmap(NULL, size + PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (at == (u64)MAP_FAILED) return 0;
  u64 head = -at % PAGE;
  munmap((void *)at, head);
  munmap((void *)(at + head + size), PAGE - head);
  return at + head;
}

// Streams and their work.

struct mark { struct stream *stream; size_t position; };
struct work { enum { COPY, SET, PATTERN, WAIT } kind; u64 at, size, from, value; struct mark awaited; };
static struct stream { struct work *queue; size_t queued, done; bool open, capturing; } streams[MOST] = {{.open = true}};
static struct event { struct mark mark; bool open; } events[MOST];

static void reach(struct mark mark);

static void perform(struct work *w) {
  if (w->kind == WAIT) return reach(w->awaited);
  if (!usable(w->at, w->size) || (w->kind == COPY && !usable(w->from, w->size))) sticky = ILLEGAL_ADDRESS;
  if (sticky) return;
  if (w->kind == COPY) memcpy((void *)w->at, (void *)w->from, w->size - (getenv("STANDIN_SHORT_COPY") ? 8 : 0));
  for (u64 i = 0; w->kind == SET && i < w->size / 4; i++) ((uint32_t *)w->at)[i] = w->value;
  for (u64 i = 0; w->kind == PATTERN && i < w->size / 8; i++) {
    u64 *word = (u64 *)w->at + i, want = (w->value + i) * 0x9E3779B97F4A7C15, *report = (u64 *)w->from;
    if (!report) *word = want;
    else if (*word != want) *report = (u64)word;
  }
}

static void reach(struct mark mark) {
  for (struct stream *s = mark.stream; s && s->done < mark.position;) perform(&s->queue[s->done++]);
}

static int drain(struct stream *s) {
  reach((struct mark){s, s->queued});
  return sticky;
}

static int enqueue(u64 stream, struct work work) {
  IN_CONTEXT();
  NEED(stream < MOST && streams[stream].open, INVALID_HANDLE);
  struct stream *s = &streams[stream];
  s->queue = realloc(s->queue, (s->queued + 1) * sizeof work);
  s->queue[s->queued++] = work;
  return OK;
}

#define EVENT(e) do { IN_CONTEXT(); NEED(e >= events && e < events + MOST && e->open, INVALID_HANDLE); } while (0)
#define STREAM(s) do { IN_CONTEXT(); NEED(s < MOST && streams[s].open, INVALID_HANDLE); } while (0)

int cuCtxSynchronize(void) {
  IN_CONTEXT();
  for (int i = MOST - 1; i >= 0; i--) drain(&streams[i]);
  return sticky;
}

int cuStreamCreate(u64 *stream, unsigned flags) {
  IN_CONTEXT();
  for (*stream = 0; streams[*stream].open;) ++*stream;
  streams[*stream].open = true;
  return OK;
}

int cuStreamDestroy_v2(u64 stream) { STREAM(stream); streams[stream].open = false; return drain(&streams[stream]); }
int cuStreamSynchronize(u64 stream) { STREAM(stream); return drain(&streams[stream]); }
int cuStreamBeginCapture_v2(u64 stream, int mode) { STREAM(stream); streams[stream].capturing = true; return OK; }
int cuStreamIsCapturing(u64 stream, int *status) { STREAM(stream); *status = streams[stream].capturing; return OK; }
int cuStreamWaitEvent(u64 stream, struct event *e, unsigned flags) { EVENT(e); return enqueue(stream, (struct work){WAIT, .awaited = e->mark}); }

int cuEventCreate(struct event **event, unsigned flags) {
  IN_CONTEXT();
  EACH(e, events) if (!e->open) return *(*event = e) = (struct event){.open = true}, OK;
  return OUT_OF_MEMORY;
}

int cuEventRecord(struct event *e, u64 stream) { EVENT(e); STREAM(stream); e->mark = (struct mark){&streams[stream], streams[stream].queued}; return OK; }
int cuEventQuery(struct event *e) { EVENT(e); return e->mark.stream && e->mark.stream->done < e->mark.position ? NOT_READY : OK; }
int cuEventSynchronize(struct event *e) { EVENT(e); reach(e->mark); return sticky; }
int cuEventDestroy_v2(struct event *e) { EVENT(e); e->open = false; return OK; }

int cuMemcpyDtoDAsync_v2(u64 to, u64 from, u64 size, u64 stream) {
  NEED(to + size <= from || from + size <= to, INVALID_VALUE);
  NEED(usable(to, size) && usable(from, size), INVALID_VALUE);
  return enqueue(stream, (struct work){COPY, to, size, from});
}

int cuMemsetD32Async(u64 at, unsigned value, u64 count, u64 stream) {
  NEED(at % 4 == 0 && usable(at, 4 * count), INVALID_VALUE);
  return enqueue(stream, (struct work){SET, at, 4 * count, .value = value});
}

int cuMemcpyDtoH_v2(void *to, u64 from, u64 size) {
  IN_CONTEXT();
  NEED(usable(from, size), INVALID_VALUE);
  drain(&streams[0]);
  memcpy(to, (void *)from, size);
  return sticky;
}

// The one kernel is a twin of live/pattern.ptx.
int cuModuleLoadData(const char **module, const char *ptx) { IN_CONTEXT(); NEED(strstr(ptx, ".entry pattern("), INVALID_IMAGE); *module = "pattern"; return OK; }
int cuModuleGetFunction(const char **kernel, const char *module, const char *name) { IN_CONTEXT(); NEED(!strcmp(name, module), NOT_FOUND); *kernel = module; return OK; }

int cuLaunchKernel(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, u64 stream, u64 **p, void *extra) {
  NEED(kernel && gx && gy == 1 && gz == 1 && bx && bx <= 1024 && by == 1 && bz == 1 && !extra && *p[0] % 8 == 0, INVALID_VALUE);
  return enqueue(stream, (struct work){PATTERN, *p[0], 8 * *p[1], .value = *p[2], .from = *p[3]});
}

// Memory.

int cuMemGetInfo_v2(u64 *free, u64 *total) { IN_CONTEXT(); *free = MEMORY - used, *total = MEMORY; return OK; }

int cuMemAlloc_v2(u64 *at, u64 size) {
  IN_CONTEXT();
  NEED(size, INVALID_VALUE);
  size += -size % PAGE;
  NEED(room_for(size) && (*at = addresses(size, PROT_READ | PROT_WRITE)), OUT_OF_MEMORY);
  *vacant(regions) = (struct extent){*at, size};
  used += size;
  return OK;
}

int cuMemFree_v2(u64 at) {
  IN_CONTEXT();
  struct extent *region = holding(regions, at);
  NEED(region && region->at == at, INVALID_VALUE);
  munmap((void *)at, region->size);
  used -= region->size, region->size = 0;
  return OK;
}

int cuMemAddressReserve(u64 *at, u64 size, u64 alignment, u64 hint, u64 flags) {
  NEED(started, NOT_INITIALIZED);
  NEED(size && size % PAGE == 0 && !(alignment & (alignment - 1)) && !flags, INVALID_VALUE);
  NEED(*at = addresses(size, PROT_NONE), OUT_OF_MEMORY);
  *vacant(ranges) = (struct extent){*at, size};
  return OK;
}

int cuMemAddressFree(u64 at, u64 size) {
  struct extent *range = holding(ranges, at);
  NEED(range && range->at == at && range->size == size && !overlaps(mappings, at, size), INVALID_VALUE);
  munmap((void *)at, size);
  range->size = 0;
  return OK;
}

struct location { int type, id; };
struct properties { int type, handle_types; struct location location; void *windows; unsigned char compression, rdma, reserved[6]; };
struct access { struct location location; int flags; };

static bool here(struct location l) { return l.type == 1 && l.id == 0; }

int cuMemGetAllocationGranularity(u64 *size, const struct properties *p, int option) { NEED(p->type == 1 && here(p->location), INVALID_VALUE); *size = PAGE; return OK; }

int cuMemCreate(struct handle **handle, u64 size, const struct properties *p, u64 flags) {
  NEED(size && size % PAGE == 0 && p->type == 1 && here(p->location) && !p->windows && !p->compression && !flags, INVALID_VALUE);
  NEED(room_for(size), OUT_OF_MEMORY);
  EACH(h, handles) if (!h->size) {
    *(*handle = h) = (struct handle){size, memfd_create("standin", MFD_CLOEXEC)};
    used += size;
    return ftruncate(h->file, size) ? OUT_OF_MEMORY : OK;
  }
  return OUT_OF_MEMORY;
}

// Physical memory lasts until it is released and no longer mapped.
static int collect(struct handle *h) {
  if (h->released && !h->mappings) close(h->file), used -= h->size, h->size = 0;
  return OK;
}

static bool live(struct handle *h) { return h >= handles && h < handles + MOST && h->size && !h->released; }

int cuMemRelease(struct handle *h) { NEED(live(h), INVALID_VALUE); h->released = true; return collect(h); }

int cuMemMap(u64 at, u64 size, u64 offset, struct handle *h, u64 flags) {
  struct extent *range = holding(ranges, at);
  NEED(live(h) && size == h->size && !offset && !flags && at % PAGE == 0, INVALID_VALUE);
  NEED(range && at + size <= range->at + range->size && !overlaps(mappings, at, size), INVALID_VALUE);
  NEED(mmap((void *)at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, h->file, 0) != MAP_FAILED, OUT_OF_MEMORY);
  *vacant(mappings) = (struct extent){at, size, h};
  h->mappings++;
  return OK;
}

// whole says that an extent is made of whole mappings.
static bool whole(u64 at, u64 size) {
  u64 end = at + size;
  for (struct extent *m; at < end && (m = holding(mappings, at)) && m->at == at;) at += m->size;
  return size && at == end;
}

int cuMemSetAccess(u64 at, u64 size, const struct access *access, u64 count) {
  NEED(whole(at, size) && count == 1 && here(access->location), INVALID_VALUE);
  EACH(m, mappings) if (m->at - at < size) m->accessible = access->flags == 3;
  return OK;
}

int cuMemUnmap(u64 at, u64 size) {
  NEED(whole(at, size), INVALID_VALUE);
  if (getenv("STANDIN_LOSSY_UNMAP")) memset((void *)at, 0, size);
  mmap((void *)at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  EACH(m, mappings) if (m->size && m->at - at < size) m->size = 0, m->handle->mappings--, collect(m->handle);
  return OK;
}

// The device and its context.

int cuInit(unsigned flags) { NEED(!flags, INVALID_VALUE); NEED(!getenv("STANDIN_NO_DEVICE"), NO_DEVICE); started = true; return OK; }
int cuDeviceGetCount(int *count) { NEED(started, NOT_INITIALIZED); *count = 1; return OK; }
int cuDeviceGet(int *device, int ordinal) { NEED(ordinal == 0, INVALID_DEVICE); *device = 0; return OK; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Stand-in over host memory"); return OK; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 102 || attribute == 103; return OK; }
int cuDevicePrimaryCtxRetain(int **context, int device) { NEED(started, NOT_INITIALIZED); retained++, *context = &retained; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { NEED(retained, INVALID_CONTEXT); if (!--retained) sticky = OK; return OK; }
int cuCtxPushCurrent_v2(int *context) { NEED(context == &retained && retained, INVALID_CONTEXT); depth++; return OK; }
int cuCtxPopCurrent_v2(int **context) { NEED(depth, INVALID_CONTEXT); depth--, *context = &retained; return OK; }

int cuGetErrorString(int error, const char **text) {
  *text = error == INVALID_VALUE ? "invalid argument" : error == OUT_OF_MEMORY ? "out of memory" : error == NO_DEVICE ? "no CUDA-capable device is detected"
        : error == ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : "a rule of the stand-in was broken";
  return OK;
}
