// Blocks, and the clusters in which they run together. Most clusters are of one block.
#pragma once

#include <deque>

#include "warp.h"

namespace sim {

class Cluster;

class Block : public Attachments {
  public:
    Block(Launch& launch, Cluster& cluster, int rank);

    void start(Actor first_warp);
    // Runs the warps that are furthest behind to their next meeting point. So a block moves almost
    // in lockstep, and a missing barrier shows as the same hazard whichever warp is the writer.
    bool step();

    void synchronise();  // orders all that its threads have done before all that they will do
    void wake(const Waitable& awaited, Warp::Then then);
    void after_exit(Warp& warp);

    Launch& launch;
    Cluster& cluster;
    const int rank;  // in the cluster
    int64_t index = 0;
    Actor first_warp = 0;
    int live_warps = 0;
    uint32_t last_exit_site = 0;
    Time synchronised_at = 0;
    bool is_traced = false;
    bool is_watched = false;
    Storage shared;
    std::vector<Stamp> asynchronous_reads;  // of it, if it has no shadow: see overwrites.h
    std::vector<std::unique_ptr<Warp>> warps;
};

class Cluster : public Attachments {
  public:
    explicit Cluster(Launch& launch);

    void start(Actor first_warp);
    bool step();
    bool stop_spinning();
    bool has_finished() const;

    template <class Function>
    void for_each_warp(Function function) {
        for (Block& block : blocks)
            for (const auto& warp : block.warps) function(*warp);
    }

    Log log;  // of shared and local memory
    Actor first_warp = 0;
    uint64_t executed = 0;
    std::deque<Block> blocks;
};

}  // namespace sim
