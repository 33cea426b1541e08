// Our own planner of a Matmul. Its plans keep the rules of Huawei's page on TCubeTiling, and can differ from Huawei's plans.
#pragma once
#include <algorithm>
#include <optional>
#include <tuple>
#include "kernel_tiling/cube_tiling.h"

namespace npurig::matmul {
constexpr int64_t TILE_ROWS = 128, LONG_ROW = 256, KEPT_TILES = 3;
inline int64_t pieces(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }
inline int64_t round_up(int64_t size, int64_t unit) { return pieces(size, unit) * unit; }

// What the user has said of M, N or K. A figure below 1 is left to the planner.
struct Axis {
    int64_t whole = -1, size = -1, share = -1, base = -1, least_share = -1, most_share = -1, share_unit = 1;
    // A multiple of this fills whole fractals.
    int64_t unit = 16;
};

struct Wish {
    Axis m, n, k;
    int64_t cores = 1, a_bits = 32, b_bits = 32, c_bits = 32, bias_bits = 32;
    int64_t l1 = 0, l0a = 0, l0b = 0, l0c = 0, ub = 0, bias_table = 0;
    // Whether the axis runs along a row in memory.
    bool m_is_inner = false, n_is_inner = true;
    bool a_in_l1 = false, b_in_l1 = false, c_in_ub = false, has_bias = false, has_scales = false, splits_k = false;
    // For NBuffer33MatmulPolicy: a core's share of A stays in L1, as three by three tiles at most.
    bool keeps_a = false;
};

// One core's share of an axis that is cut into `parts`, or 0 if the user's limits allow none.
inline int64_t share_of(const Axis& axis, int64_t parts)
{
    if (axis.share > 0) return axis.share;
    int64_t share = std::max(pieces(axis.size, parts), axis.least_share);
    if (share < axis.size) share = round_up(share, std::lcm(axis.base > 0 ? axis.base : axis.unit, axis.share_unit));
    share = round_up(std::min(share, std::max(axis.size, axis.least_share)), axis.share_unit);
    if (axis.most_share <= 0 || share <= axis.most_share) return share;
    share = axis.most_share / axis.share_unit * axis.share_unit;
    return share >= axis.least_share ? share : 0;
}

// Kernels often count on which axis is cut, so the preferences are those that Huawei's planner shows: rows of B stay 256
// long, and whole multiples of that in a small product. A large one keeps whole tiles along M. Then the busiest core has
// the least work, an N below 256 is cut before M, and otherwise a core loads the least.
inline auto cost(const Wish& wish, int64_t m, int64_t n, int64_t k, int64_t cores)
{
    const bool is_narrow = wish.n.size < LONG_ROW, cuts_rows = wish.n_is_inner && !is_narrow && n < LONG_ROW;
    const bool is_large = 5 * wish.m.size * wish.n.size > 4 * TILE_ROWS * LONG_ROW * wish.cores;
    const bool is_ragged = wish.n_is_inner && wish.n.size % LONG_ROW == 0 && n % LONG_ROW != 0;
    const bool cuts_tiles = is_large ? m < std::min(TILE_ROWS, wish.m.size) : is_ragged;
    return std::tuple{cuts_rows, cuts_tiles, double(round_up(m, 16)) * round_up(n, 16) * k, is_narrow ? n : 0, (m + n) * k, cores, m};
}

inline bool split(const Wish& wish, TCubeTiling& plan)
{
    // Once the user has fixed one share, no other axis is cut. Nor is a product with fewer fractals than there are cores.
    const bool is_fixed = std::max({wish.m.share, wish.n.share, wish.k.share}) > 0;
    const bool is_limited = std::max(wish.m.most_share, wish.n.most_share) > 0;
    const bool is_tiny = !wish.splits_k && !is_limited && pieces(wish.m.size, 16) * pieces(wish.n.size, 16) <= wish.cores;
    const int64_t most = is_fixed || is_tiny ? 1 : wish.cores;
    std::optional<decltype(cost(wish, 0, 0, 0, 0))> best;
    for (int64_t deep = 1; deep <= (wish.splits_k ? most : 1); deep++) {
        for (int64_t down = 1; deep * down <= most; down++) {
            for (int64_t across = 1; deep * down * across <= most; across++) {
                const int64_t m = share_of(wish.m, down), n = share_of(wish.n, across);
                const int64_t k = wish.splits_k || wish.k.share > 0 ? share_of(wish.k, deep) : wish.k.size;
                if (!m || !n || !k) continue;
                const int64_t cores = pieces(wish.m.size, m) * pieces(wish.n.size, n) * (wish.splits_k ? pieces(wish.k.size, k) : 1);
                if ((cores > wish.cores && !is_fixed) || (best && cost(wish, m, n, k, cores) >= *best)) continue;
                best = cost(wish, m, n, k, cores);
                plan.singleCoreM = m, plan.singleCoreN = n, plan.singleCoreK = k, plan.usedCoreNum = is_fixed ? wish.cores : cores;
            }
        }
    }
    return best.has_value();
}

// What a tile's biases and scales take of L1.
inline int64_t extras(const Wish& wish, int64_t n) { return n * ((wish.has_bias ? wish.bias_bits / 8 : 0) + (wish.has_scales ? 8 : 0)); }

// What a base tile of each operand takes of L1.
inline int64_t cached(const Wish& wish, int64_t m, int64_t n, int64_t k)
{
    return ((wish.a_in_l1 ? 0 : m * wish.a_bits) + (wish.b_in_l1 ? 0 : n * wish.b_bits)) * k / 8;
}

inline bool fits(const Wish& wish, int64_t m, int64_t n, int64_t k, int64_t copies)
{
    return m * k * wish.a_bits / 8 * copies <= wish.l0a && n * k * wish.b_bits / 8 * copies <= wish.l0b &&
           m * n * 4 <= wish.l0c && (!wish.has_bias || n * 4 <= wish.bias_table) &&
           cached(wish, m, n, k) * copies + extras(wish, n) <= wish.l1;
}

// It starts from the advised 128 x 256, and halves the longer side that is free until the tile fits.
inline bool choose_tile(const Wish& wish, TCubeTiling& plan)
{
    if (wish.m.base > round_up(plan.singleCoreM, wish.m.unit) || wish.n.base > round_up(plan.singleCoreN, wish.n.unit)) return false;
    int64_t m = wish.m.base > 0 ? wish.m.base : std::min(TILE_ROWS, round_up(plan.singleCoreM, wish.m.unit));
    int64_t n = wish.n.base > 0 ? wish.n.base : std::min(LONG_ROW, round_up(plan.singleCoreN, wish.n.unit));
    // A kernel that takes its tiles into the UB needs room for a second buffer to work into.
    while (!fits(wish, m, n, wish.k.unit, 2) || (wish.c_in_ub && 2 * m * n * wish.c_bits / 8 > wish.ub)) {
        const bool m_is_free = wish.m.base <= 0 && m > wish.m.unit, n_is_free = wish.n.base <= 0 && n > wish.n.unit;
        if (n_is_free && (n >= m || !m_is_free)) n = round_up(n / 2, wish.n.unit);
        else if (m_is_free) m = round_up(m / 2, wish.m.unit);
        else break;
    }
    if (!fits(wish, m, n, wish.k.unit, 1)) return false;
    const int64_t copies = fits(wish, m, n, wish.k.unit, 2) ? 2 : 1;
    int64_t k = wish.k.unit;
    while (k < plan.singleCoreK && fits(wish, m, n, 2 * k, copies)) k *= 2;
    plan.baseM = m, plan.baseN = n, plan.baseK = std::min(k, round_up(plan.singleCoreK, wish.k.unit));
    plan.dbL0A = plan.dbL0B = copies, plan.dbL0C = 1;
    return true;
}

// All of K stays in L1 if it fits. Otherwise two loads take turns.
inline void fill_l1(const Wish& wish, TCubeTiling& plan)
{
    const int64_t all = pieces(plan.singleCoreK, plan.baseK), tile = cached(wish, plan.baseM, plan.baseN, plan.baseK);
    const int64_t room = tile ? (wish.l1 - extras(wish, plan.baseN)) / tile : all;
    const int64_t copies = room >= all || room < 2 ? 1 : 2;
    plan.stepM = plan.stepN = 1;
    plan.stepKa = plan.stepKb = std::min(all, room / copies);
    plan.depthA1 = plan.depthB1 = plan.stepKa * copies;
    plan.shareL1Size = tile * plan.depthA1 + extras(wish, plan.baseN), plan.shareL0CSize = plan.baseM * plan.baseN * 4;
}

inline bool keep_a_in_l1(const Wish& wish, TCubeTiling& plan)
{
    plan.baseK = std::max<int64_t>(plan.baseK, round_up(pieces(plan.singleCoreK, KEPT_TILES), wish.k.unit));
    plan.dbL0A = plan.dbL0B = fits(wish, plan.baseM, plan.baseN, plan.baseK, 2) ? 2 : 1;
    plan.stepM = pieces(plan.singleCoreM, plan.baseM), plan.stepN = 1;
    plan.stepKa = plan.stepKb = plan.depthB1 = pieces(plan.singleCoreK, plan.baseK), plan.depthA1 = plan.stepM * plan.stepKa;
    plan.shareL1Size = cached(wish, plan.baseM * plan.depthA1, plan.baseN * plan.depthB1, plan.baseK) + extras(wish, plan.baseN);
    plan.shareL0CSize = plan.baseM * plan.baseN * 4;
    return plan.stepM <= KEPT_TILES && fits(wish, plan.baseM, plan.baseN, plan.baseK, 1) && plan.shareL1Size <= wish.l1;
}

inline bool make_plan(Wish wish, TCubeTiling& plan)
{
    if (wish.keeps_a && wish.m.most_share <= 0) wish.m.most_share = KEPT_TILES * (wish.m.base > 0 ? wish.m.base : TILE_ROWS);
    if (std::min({wish.m.size, wish.n.size, wish.k.size, wish.cores}) <= 0) return false;
    if (!split(wish, plan) || !choose_tile(wish, plan)) return false;
    if (wish.keeps_a) return keep_a_in_l1(wish, plan);
    fill_l1(wish, plan);
    return true;
}
}  // namespace npurig::matmul
