// Where a compiler alone manages shared memory, that memory has no shadow, which would be slow and
// would find nothing but the compiler's mistakes. One of those is looked for all the same: Triton
// may refill a stage that the tensor cores or the TMA are still reading.
#pragma once

#include "access.h"

namespace sim {

void note_asynchronous_read(Warp& warp, const Access& access, const Touch& touch);

// For a store to shared memory, before that changes.
void check_overwrite(Warp& warp, const Access& access, const Touch& touch, const Values& values);

}  // namespace sim
