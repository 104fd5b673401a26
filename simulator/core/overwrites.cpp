#include "overwrites.h"

namespace sim {
namespace {

constexpr int kCell = 16;  // bytes, the least that either of them reads

}  // namespace

// Every warp runs the same code, so the latest read of a cell can stand for the others.
void note_asynchronous_read(Warp& warp, const Access& access, const Touch& touch) {
    std::vector<Stamp>& reads = touch.owner->asynchronous_reads;
    reads.resize(touch.storage->size / kCell + 1);
    const Stamp stamp = warp.stamp(warp.block.cluster.log, access.actor, access.kind, access.scope);
    for (int lane : each(touch.lanes))
        reads[touch.offsets[lane] / kCell] = stamp + access.thread_of(lane);
}

void check_overwrite(Warp& warp, const Access& access, const Touch& touch, const Values& values) {
    const std::vector<Stamp>& reads = touch.owner->asynchronous_reads;
    for (int lane : each(reads.empty() ? 0 : touch.lanes)) {
        const uint64_t offset = touch.offsets[lane];
        const Stamp stamp = reads[offset / kCell];
        const Record& read = warp.block.cluster.log[stamp];
        const int thread = access.thread_of(lane);
        if (!stamp || warp.knows_of(thread, read.actor, lane_of(stamp), read.time)) continue;
        if (!std::memcmp(touch.storage->data + offset, values.bytes[lane], access.size)) continue;
        Finding finding = touch.finding(warp, "compiler-overwrites", thread, lane, offset);
        finding.other_block = warp.launch.block_of(read.warp);
        finding.other_site = read.site;
        return warp.launch.findings.report(finding);
    }
}

}  // namespace sim
