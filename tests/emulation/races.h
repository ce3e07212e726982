// Finds threads that touch one byte with no barrier between them, where at least one writes. That
// covers shared memory, and global memory within a block and between blocks. Atomics are exempt.
//
// It sees the accesses of code compiled with -fsanitize=thread, whose hooks it defines.
#pragma once

#include <cstddef>
#include <span>

namespace races {

using Bytes = std::span<const unsigned char>;

void begin_grid(Bytes shared_memory);
void begin_block();
void pass_barrier();

// Accesses count from here until stop(), except those to the thread's own stack.
void watch(unsigned thread, Bytes stack);
void stop();

// Throws if the grid had a race.
void end_grid();

}  // namespace races
