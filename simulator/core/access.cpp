#include <optional>

#include "debugger.h"
#include "overwrites.h"
#include "proxy.h"
#include "races.h"
#include "signals.h"

namespace sim {
namespace {

// Every lane's bounds are checked before any of them touches memory.
template <class Function>
void for_each_touch(Warp& warp, const Access& access, const Addresses& addresses, Mask lanes,
                    const char* verb, Function function) {
    if (!lanes) return;
    const Touch touch = resolve(warp, access, addresses, lanes, verb);
    std::vector<Touch> others;
    for (Mask rest = lanes & ~touch.lanes; rest; rest &= ~others.back().lanes)
        others.push_back(resolve(warp, access, addresses, rest, verb));
    function(touch);
    for (const Touch& other : others) function(other);
}

void copy_from_memory(const Touch& touch, int access_size, Values& values) {
    const uint8_t* memory = touch.storage->data;
    uint8_t* bytes = values.bytes.data;
    if (access_size == 4 && values.bytes.stride == 4 && touch.lanes == kAllLanes) {
        const auto place_of = [&](int lane) { return memory + touch.offsets[lane]; };
        return gather(touch.pattern, place_of, *reinterpret_cast<Row*>(bytes));
    }
    with_size(access_size, [&, stride = values.bytes.stride](auto size) {
        using Element = std::array<uint8_t, size>;
        if (touch.is_dense() && stride == size)
            return copy_lanes(memory + touch.offsets[0], *reinterpret_cast<Lanes<Element>*>(bytes));
        for_each_lane(touch.lanes, [&](int lane) {
            std::memcpy(bytes + lane * stride, memory + touch.offsets[lane], size);
        });
    });
}

// Returns whether memory has changed.
bool copy_to_memory(const Touch& touch, Mask lanes, int access_size, const Values& values) {
    uint8_t* memory = touch.storage->data;
    const uint8_t* bytes = values.bytes.data;
    bool changes = false;
    const auto copy = [&](uint8_t* to, const uint8_t* from, size_t size) {
        changes = changes || std::memcmp(to, from, size) != 0;
        std::memcpy(to, from, size);
    };
    with_size(access_size, [&, stride = values.bytes.stride](auto size) {
        if (touch.is_dense() && stride == size && lanes == kAllLanes)
            return copy(memory + touch.offsets[0], bytes, kWarpSize * size);
        for (int lane : each(lanes))
            copy(memory + touch.offsets[lane], bytes + lane * stride, size);
    });
    return changes;
}

void load_taint(const Touch& touch, int lane, int size, Values& values) {
    for (int byte = 0; byte < size; ++byte)
        values.add_taint(lane, byte, 1, touch.storage->taints[touch.offsets[lane] + byte]);
}

// Taint that reaches global memory is reported. Other memory keeps it.
void store_taint(Warp& warp, const Touch& touch, int lane, int byte, Taint taint, Use use) {
    std::vector<Taint>& taints = touch.storage->taints;
    if (touch.region->space == Space::kGlobal) return warp.launch.findings.use(taint, use);
    if (taint != kClean) taints.resize(touch.storage->size);
    if (!taints.empty()) taints[touch.offsets[lane] + byte] = taint;
}

void note_poll(Warp& warp, const Access& access, const Touch& touch, const Values& values) {
    uint64_t fingerprint = touch.lanes;
    for (int lane : each(touch.lanes)) {
        uint64_t value = 0;
        std::memcpy(&value, values.bytes[lane], std::min(access.size, 8));
        fingerprint = (fingerprint * 1000003 + touch.offsets[lane]) * 1000003 + value;
    }
    const int lane = first(touch.lanes);
    warp.note_poll(fingerprint, touch.finding(warp, "polls", lane, lane, touch.offsets[lane]));
}

void require_writable(Warp& warp, const Access& access, const Touch& touch) {
    if (touch.region->space != Space::kParam) return;
    const int lane = first(touch.lanes);
    stop(touch.finding(warp, "read-only", access.thread_of(lane), lane, touch.offsets[lane]));
}

void show_update(Warp& warp, const Access& access, const Touch& touch, int lane,
                 const uint8_t* bytes, Taint taint) {
    Values after;
    std::memcpy(after.bytes[lane], bytes, access.size);
    after.add_taint(lane, 0, access.size, taint);
    warp.debugger->on_store(warp, access, touch, bit(lane), after);
}

}  // namespace

Taint Values::taint_of(int lane, int start, int count) const {
    Taint merged = kClean;
    for (int byte = start; is_tainted && byte < start + count; ++byte)
        merged = merge(merged, taints[lane][byte]);
    return merged;
}

void Values::add_taint(int lane, int start, int count, Taint taint) {
    if (taint == kClean) return;
    if (!is_tainted) std::memset(taints, 0, sizeof taints);
    is_tainted = true;
    for (int byte = start; byte < start + count; ++byte)
        taints[lane][byte] = merge(taints[lane][byte], taint);
}

void Values::add_taint(Mask lanes, int start, int count, const Lanes<Taint>& taint) {
    for (int lane : each(lanes & lanes_where([&](int i) { return taint[i] != kClean; })))
        add_taint(lane, start, count, taint[lane]);
}

void load(Warp& warp, const Access& asked, const Addresses& addresses, Mask lanes, Values& values) {
    for_each_touch(warp, asked, addresses, lanes, "loads", [&](const Touch& touch) {
        Access access = asked;
        // In shared memory, volatile is how old code did without __syncwarp, and no longer enough.
        if (access.kind == AccessKind::kVolatile && !access.observes) {
            if (touch.region->space == Space::kGlobal)
                access.observes = true;
            else
                access.kind = AccessKind::kPlain;
        }
        const Storage& storage = *touch.storage;
        copy_from_memory(touch, access.size, values);
        if (!storage.taints.empty())
            for (int lane : each(touch.lanes)) load_taint(touch, lane, access.size, values);
        if (storage.log) RaceCheck(warp, access, touch).read(values);
        if (access.actor != kNoActor && touch.owner)
            storage.log ? check_async_proxy(warp, access, touch, values)
                        : note_asynchronous_read(warp, access, touch);
        if (access.observes) {
            for (int lane : each(touch.lanes)) observe(warp, access, touch, lane);
            note_poll(warp, access, touch, values);
        }
        if (warp.debugger) warp.debugger->on_load(warp, access, touch, touch.lanes, values);
        if (warp.block.is_traced) warp.launch.recorder.on_access(warp, access, touch, false);
    });
}

void store(Warp& warp, const Access& access, const Addresses& addresses, Mask lanes,
           const Values& values) {
    const EventId released = access.releases ? warp.release(lanes) : 0;
    for_each_touch(warp, access, addresses, lanes, "stores", [&](const Touch& touch) {
        require_writable(warp, access, touch);
        Storage& storage = *touch.storage;
        if (values.is_tainted || !storage.taints.empty())
            for (int lane : each(touch.lanes))
                for (int byte = 0; byte < access.size; ++byte)
                    store_taint(warp, touch, lane, byte, values.taint_of(lane, byte, 1),
                                Use::kStore);

        std::optional<RaceCheck> check;
        if (storage.log) check.emplace(warp, access, touch);
        if (!check && touch.owner) check_overwrite(warp, access, touch, values);
        if (!check || check->write_unopposed()) {
            warp.launch.changes += copy_to_memory(touch, touch.lanes, access.size, values);
        } else {
            for (int lane : each(touch.lanes)) {
                check->write(lane, values.bytes[lane]);
                warp.launch.changes += copy_to_memory(touch, bit(lane), access.size, values);
            }
        }
        if (check && access.kind != AccessKind::kPlain)
            for (int lane : each(touch.lanes)) publish(warp, access, touch, lane, released);
        if (warp.debugger) warp.debugger->on_store(warp, access, touch, touch.lanes, values);
        if (warp.block.is_traced) warp.launch.recorder.on_access(warp, access, touch, true);
    });
}

void update(Warp& warp, const Access& access, const Addresses& addresses, Mask lanes,
            const Update& update, Values& before) {
    const EventId released = access.releases ? warp.release(lanes) : 0;
    for_each_touch(warp, access, addresses, lanes, "updates", [&](const Touch& touch) {
        require_writable(warp, access, touch);
        Storage& storage = *touch.storage;
        std::optional<RaceCheck> check;
        if (storage.log) check.emplace(warp, access, touch);
        for (int lane : each(touch.lanes)) {
            uint8_t* memory = storage.data + touch.offsets[lane];
            uint8_t after[Values::kMostBytes];
            std::memcpy(before.bytes[lane], memory, access.size);
            std::memcpy(after, memory, access.size);
            update.apply(lane, after, touch.region->space);

            if (!storage.taints.empty()) load_taint(touch, lane, access.size, before);
            if (check) {
                check->read_for_update(lane, before, update.is_idempotent);
                // It cannot order itself: in another schedule it would have come first.
                check->write(lane, after);
                if (access.observes) observe(warp, access, touch, lane);
                publish(warp, access, touch, lane, released);
            }
            if (warp.debugger) warp.debugger->on_load(warp, access, touch, bit(lane), before);
            const Taint old = update.replaces ? kClean : before.taint_of(lane, 0, access.size);
            const Taint taint = merge(old, update.taint[lane]);
            if (warp.debugger) show_update(warp, access, touch, lane, after, taint);
            if (taint || !storage.taints.empty())
                for (int byte = 0; byte < access.size; ++byte)
                    store_taint(warp, touch, lane, byte, taint, update.use);

            warp.launch.changes += std::memcmp(memory, after, access.size) != 0;
            std::memcpy(memory, after, access.size);
        }
        if (touch.region->space == Space::kGlobal) warp.launch.note_signal(warp.serial);
        if (access.observes) note_poll(warp, access, touch, before);
        for (bool is_store : {false, true})
            if (warp.block.is_traced) warp.launch.recorder.on_access(warp, access, touch, is_store);
    });
}

}  // namespace sim
