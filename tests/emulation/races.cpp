#include "races.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <unordered_map>

namespace races {
namespace {

constexpr uintptr_t kPageBytes = 256;
constexpr uint32_t kSeveralThreads = UINT32_MAX;

// A phase is the time from one barrier to the next. They count from 1, through all blocks.
struct Access {
  uint32_t phase = 0, thread = 0;
};

struct History {
  Access write, read;
};

bool holds(Bytes bytes, uintptr_t address) {
  return address - reinterpret_cast<uintptr_t>(bytes.data()) < bytes.size();
}

struct Watcher {
  void note(uintptr_t address, size_t size, bool writes, void* code) {
    if (stack.empty() || holds(stack, address) || !report.empty()) return;
    const bool shared = holds(shared_memory, address);
    // Each block has shared memory of its own.
    const auto is_of_other_block = [&](Access access) {
      return !shared && access.phase != 0 && access.phase < block_start;
    };
    const auto is_unordered = [&](Access access) {
      return is_of_other_block(access) ||
             (access.phase == now.phase && access.thread != now.thread);
    };
    for (const uintptr_t end = address + size; address < end; ++address) {
      auto& [write, read] = history_of(address);
      if (is_unordered(write) || (writes && is_unordered(read)))
        return describe(shared, writes, is_unordered(write), code);
      if (writes) {
        write = now;
      } else if (!is_of_other_block(read)) {
        read = {now.phase, is_unordered(read) ? kSeveralThreads : now.thread};
      }
    }
  }

  History& history_of(uintptr_t address) {
    if (page == nullptr || page_number != address / kPageBytes)
      page = &pages[page_number = address / kPageBytes];
    return (*page)[address % kPageBytes];
  }

  void describe(bool shared, bool writes, bool after_write, void* code) {
    Dl_info library{};
    dladdr(code, &library);
    std::ostringstream text;
    text << "race: thread " << now.thread << (writes ? " writes " : " reads ")
         << (shared ? "shared" : "global") << " memory that another "
         << (after_write ? "writes" : "reads") << ". For the place, run: addr2line -ie "
         << library.dli_fname << " 0x" << std::hex
         << static_cast<char*>(code) - static_cast<char*>(library.dli_fbase) - 1;
    report = text.str();
  }

  using Page = std::array<History, kPageBytes>;
  std::unordered_map<uintptr_t, Page> pages;
  Page* page = nullptr;
  uintptr_t page_number = 0;
  Bytes shared_memory, stack;
  Access now;
  uint32_t block_start = 0;
  std::string report;
};
thread_local Watcher watcher;

}  // namespace

void begin_grid(Bytes shared_memory) { watcher.shared_memory = shared_memory; }
void begin_block() { watcher.block_start = ++watcher.now.phase; }
void pass_barrier() { ++watcher.now.phase; }

void watch(unsigned thread, Bytes stack) {
  watcher.now.thread = thread;
  watcher.stack = stack;
}

void stop() { watcher.stack = {}; }

void end_grid() {
  const std::string report = watcher.report;
  watcher = {};
  if (!report.empty()) throw std::runtime_error(report);
}

}  // namespace races

#define NOTE(size, writes) races::watcher.note(address, size, writes, __builtin_return_address(0))
#define DEFINE_HOOKS(size)                                         \
  void __tsan_read##size(uintptr_t address) { NOTE(size, false); } \
  void __tsan_write##size(uintptr_t address) { NOTE(size, true); }

extern "C" {
DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(4)
DEFINE_HOOKS(8)
DEFINE_HOOKS(16)
void __tsan_read_range(uintptr_t address, size_t size) { NOTE(size, false); }
void __tsan_write_range(uintptr_t address, size_t size) { NOTE(size, true); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
}
