// Loads and stores, and conversions between a state space's addresses and generic ones.

#include "transfer.h"

#include <utility>

#include "../core/lanewise.h"

namespace sim {
namespace {

// Idle lanes hold whatever was on the stack, and are never written to the register.
template <class T>
void write_column(Warp& warp, const Values& values, int start, Operand target) {
    const auto write = [&, bytes = values.bytes[0] + start](auto stride) {
        warp.write_each(target, [=](int lane) {
            T value;
            std::memcpy(&value, bytes + lane * stride, sizeof value);
            return value;
        });
    };
    if (values.bytes.stride == sizeof(T))
        write(std::integral_constant<int, sizeof(T)>{});
    else
        write(values.bytes.stride);
}

template <class T>
void read_column(const Row& row, int start, Values& values) {
    uint8_t* bytes = values.bytes[0] + start;
    const int stride = values.bytes.stride;
    if (stride == sizeof row[0] && stride == sizeof(T))
        return copy_lanes(&row, *reinterpret_cast<Row*>(bytes));
    for (int i = 0; i < kWarpSize; ++i) std::memcpy(bytes + i * stride, &row[i], sizeof(T));
}

struct Transfer {
    Access access;
    int32_t element_size;
    int32_t is_signed;
};

void load_vector(Warp& warp, const Instruction& in) {
    const auto [access, size, is_signed] = in.options<Transfer>();
    Values values(access.size);
    load(warp, access, read_addresses(warp, in, 0), warp.active, values);
    add_address_taint(warp, in.input(0), access.size, values);
    for (int i = 0; i < in.outputs; ++i)
        to_register(warp, values, i * size, size, is_signed, in.output(i));
}

void store_vector(Warp& warp, const Instruction& in) {
    const auto [access, size, is_signed] = in.options<Transfer>();
    Values values(access.size);
    for (int i = 2; i < in.inputs; ++i)
        from_register(warp, in.input(i), (i - 2) * size, size, values);
    add_address_taint(warp, in.input(0), access.size, values);
    store(warp, access, read_addresses(warp, in, 0), warp.active, values);
}

// A discarded cache line holds anything, so it is filled with NaNs. That is no traffic to count.
void discard(Warp& warp, const Instruction& in) {
    constexpr int kLine = 128;
    constexpr int kHostAlignment = 64;  // of a tensor here, so no more can be asked of a line
    const Space space = in.options<Space>();
    Addresses addresses = read_addresses(warp, in, 0);
    for (Mask rest = warp.active; rest;)
        rest &= ~resolve(warp, {space, kHostAlignment}, addresses, rest, "discards").lanes;
    Values values;
    std::memset(values.bytes.data, 0xFF, sizeof values.bytes.data);
    const bool is_traced = std::exchange(warp.block.is_traced, false);
    for (int done = 0; done < kLine; done += Values::kMostBytes) {
        store(warp, {space, Values::kMostBytes}, addresses, warp.active, values);
        for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] += Values::kMostBytes;
    }
    warp.block.is_traced = is_traced;
}

struct Parameter {
    int32_t offset;  // the decoder has checked it
    int32_t element_size;
    int32_t is_signed;
};

void load_parameter(Warp& warp, const Instruction& in) {
    const auto [offset, size, is_signed] = in.options<Parameter>();
    for (int i = 0; i < in.outputs; ++i) {
        uint64_t bits = 0;
        const uint8_t* place = warp.launch.parameters.data + offset + i * size;
        with_size<8>(size, [&](auto bytes) { std::memcpy(&bits, place, bytes); });
        if (const uint64_t sign = uint64_t{1} << (8 * size - 1); is_signed && bits & sign)
            bits |= -sign;
        const Operand output = in.output(i);
        if (output.rows == 1)
            warp.write_each(output, [=](int) { return uint32_t(bits); });
        else
            warp.write_each(output, [=](int) { return halves_of(bits); });
        if (warp.has_taint()) warp.set_taint(in.output(i), {});
    }
}

void to_generic(Registers& registers, const Instruction& in) {
    const Long base = halves_of(window(in.options<Space>()));
    compute<Long>(registers, in, [=](Long address) { return address + base; });
}

void from_generic(Registers& registers, const Instruction& in) {
    const Long back = halves_of(-window(in.options<Space>()));
    compute<Long>(registers, in, [=](Long address) { return address + back; });
}

void is_in_space(Registers& registers, const Instruction& in) {
    const Space space = in.options<Space>();
    compute<Address>(registers, in, [=](Address address) {
        const bool is_peers = (address - window(Space::kShared)) >> kSharedRankShift;
        return space_of(address) == space_of(window(space)) &&
               !(space == Space::kShared && is_peers);
    });
}

const Family transfers{
    {"ld", load_vector},  {"st", store_vector},      {"ld.param", load_parameter},
    {"cvta", to_generic}, {"cvta.to", from_generic}, {"isspacep", is_in_space},
    {"discard", discard},
};

}  // namespace

void to_register(Warp& warp, const Values& values, int start, int size, bool is_signed,
                 Operand target) {
    switch (size) {
        case 1:
            (is_signed ? write_column<int8_t> : write_column<uint8_t>)(warp, values, start, target);
            break;
        case 2:
            (is_signed ? write_column<int16_t> : write_column<uint16_t>)(warp, values, start,
                                                                         target);
            break;
        case 4:
            (is_signed ? write_column<int32_t> : write_column<uint32_t>)(warp, values, start,
                                                                         target);
            break;
        default:
            for (uint32_t row = 0; row < uint32_t(size) / 4; ++row)
                write_column<uint32_t>(warp, values, start + 4 * row,
                                       {target.row + row, 1, false, false, 0});
    }
    if (!values.is_tainted && !warp.has_taint()) return;
    Lanes<Taint> taints = {};
    for (int lane : each(values.is_tainted ? warp.active : 0))
        taints[lane] = size == 4 && target.rows == 1
                           ? taint_of_pair(values.taint_of(lane, start, 2),
                                           values.taint_of(lane, start + 2, 2))
                           : values.taint_of(lane, start, size);
    warp.set_taint(target, taints);
}

void from_register(const Warp& warp, Operand source, int start, int size, Values& values) {
    const Row* rows = warp.rows_of(source);
    if (size == 1) read_column<uint8_t>(*rows, start, values);
    if (size == 2) read_column<uint16_t>(*rows, start, values);
    for (int row = 0; row < size / 4; ++row)
        read_column<uint32_t>(rows[row], start + 4 * row, values);
    if (!warp.has_taint()) return;
    const Lanes<Taint> taints = warp.taint(source);
    const int low_bytes = std::min(size, 2);
    for (int lane : each(warp.active & lanes_where([&](int i) { return taints[i] != kClean; }))) {
        values.add_taint(lane, start, low_bytes, taint_of_half(taints[lane], false));
        values.add_taint(lane, start + low_bytes, size - low_bytes,
                         taint_of_half(taints[lane], true));
    }
}

}  // namespace sim
