#include "launch.h"

namespace sim {

Block::Block(Launch& launch, Cluster& cluster, int rank)
    : launch(launch),
      cluster(cluster),
      rank(rank),
      shared(launch.spec.shared_bytes, launch.spec.checks_shared ? &cluster.log : nullptr) {
    for (int warp = 0; warp < launch.warps_per_block; ++warp)
        warps.push_back(std::make_unique<Warp>(launch, *this, warp));
}

void Block::start(Actor first) {
    first_warp = first;
    index = launch.block_of(first);
    live_warps = launch.warps_per_block;
    synchronised_at = 0;
    is_traced = launch.recorder.traces(index);
    is_watched = index == launch.spec.watched_block;
    shared.reset();
    asynchronous_reads.clear();
    detach_all();
    for (const auto& warp : warps) warp->start();
}

bool Block::step() {
    uint32_t position = Warp::kNowhere;
    for (const auto& warp : warps) position = std::min(position, warp->position());
    if (position == Warp::kNowhere) return false;

    uint64_t executed = 0;
    if (is_watched) launch.recorder.on_step();
    for (const auto& warp : warps) {
        if (warp->position() != position) continue;
        const uint64_t before = warp->executed;
        warp->run();
        executed += warp->executed - before;
        if (warp->executed > launch.spec.max_steps) stop(warp->finding("too-slow", 0));
    }
    cluster.executed += executed;
    launch.executed += executed;
    if (is_traced) launch.recorder.counts.instructions += executed;
    return true;
}

void Block::synchronise() {
    Knowledge pooled;
    for (const auto& warp : warps)
        pooled = launch.ordering.join(pooled, warp->pooled_knowledge(warp->present));
    synchronised_at = pooled.seen = launch.ordering.cover_block(first_warp, pooled.seen);
    for (const auto& warp : warps) {
        warp->knowledge = Lanes<Knowledge>::all(pooled);
        warp->released_at = synchronised_at;
    }
    if (launch.cluster_size == 1) cluster.log.settle();
}

void Block::wake(const Waitable& awaited, Warp::Then then) {
    for (const auto& warp : warps) warp->wake(awaited, then);
}

void Block::after_exit(Warp& warp) {
    live_warps -= !warp.alive;
    last_exit_site = warp.site;
    warp.tell_of_exit(warp);
    tell_of_exit(warp);
    cluster.tell_of_exit(warp);
}

Cluster::Cluster(Launch& launch) {
    for (int rank = 0; rank < launch.cluster_size; ++rank) blocks.emplace_back(launch, *this, rank);
}

void Cluster::start(Actor first) {
    first_warp = first;
    executed = 0;
    log.clear();
    detach_all();
    for (Block& block : blocks) block.start(first + block.rank * block.warps.size());
}

bool Cluster::step() {
    bool any = false;
    for (Block& block : blocks) any |= block.step();
    return any;
}

bool Cluster::stop_spinning() {
    bool any = false;
    for_each_warp([&](Warp& warp) { any |= warp.stop_spinning(); });
    return any;
}

bool Cluster::has_finished() const {
    for (const Block& block : blocks)
        if (block.live_warps) return false;
    return true;
}

}  // namespace sim
