/* The tours of a search for a threshold: see narrow.cl.
 *
 * Defines: those of tour.h. */
#include "kernels/range/traversal.h"
#include "kernels/select/select.h"

/* Of a set that is not empty: the box that the walk would take first. */
INLINE uint nearest_box(lanes team, search in, const tour *way, uint boxes)
{
    keys near = near_keys(team, in, way->at, &way->place);
    neighbour best = neighbour_of(~(bits)0, NO_ID);
    uint nearest = TILE;
    EACH_OF (box, team, boxes) {
        neighbour front = neighbour_of(AT(near, box), in.box_ids[way->at.node * TILE + box]);
        nearest = before(front, best) ? box : nearest;
        best = either(before(front, best), front, best);
    }
    bool wins = HIGH_WORD(best.key) == team_min(team, HIGH_WORD(best.key));
    wins &= (uint)best.key == team_min(team, wins ? (uint)best.key : ~0U);
    wins &= best.id == team_min(team, wins ? best.id : NO_ID);
    return team_min(team, wins ? nearest : TILE);
}

/* Starts each query's sieve at its home: the nearest full subtree with twice as many points as the
 * query has results, if there is one. It takes no spread. */
GROUP_KERNEL aim(TOUR_ARGUMENTS, global struct sieve *restrict sieves)
{
    LANES_BEGIN(team);
    const search in = SEARCH;

    EACH_TURN (nth) {
        const tour_turn turn = TURN(nth);
        uint row = turn.row, leaves = 1;
        while (leaves <= key_ranges[row].results / (LEAF / 2))
            leaves *= 2;
        uint full_tiles = (point_count / LEAF & -leaves) * TILE;

        tour way;
        tour_trail trail;
        bool has_home = tour_start(&way, trail, in, key_ranges + row, turn) && full_tiles > 0;
        while (has_home && !is_leaf(in, way.at)) {
            uint full = min(((full_tiles - way.first_tile - 1) >> way.shift) + 1, TILE);
            tour_descend(&way, nearest_box(team, in, &way, ALL_BOXES >> (TILE - full)));
        }
        uint mask = has_home ? -leaves : 0;
        if (team.lane == 0)
            sieves[row] = (struct sieve){.left = key_ranges[row],
                                         .shift = shift_for(key_ranges[row]),
                                         .home = way.first_tile / TILE & mask,
                                         .home_mask = mask};
    }
}

/* Returns false if none of those leaves is this team's. */
INLINE bool stay_home(tour *way, global const struct sieve *sieve)
{
    bool any = (way->ours & sieve->home_mask * TILE) == 0;
    way->ours |= sieve->home * TILE;
    way->our_mask |= sieve->home_mask * TILE;
    return any;
}

/* Counts what is left in each query's sieve, by its bins. The census starts at zero. */
GROUP_KERNEL census(TOUR_ARGUMENTS, global const struct sieve *restrict sieves,
                    global uint *restrict census)
{
    LANES_BEGIN(team);
    local uint all_bins[TEAMS][RADIX_BINS];
    local uint *bins = all_bins[team_in_group()];
    const search in = SEARCH;

    EACH_TURN (nth) {
        const tour_turn turn = TURN(nth);
        uint row = turn.row, open;
        global const struct sieve *sieve = sieves + row;
        tour way;
        tour_trail trail;
        if (sieve->left.results == 0 || !tour_start(&way, trail, in, &sieve->left, turn) ||
            !stay_home(&way, sieve))
            continue;
        for (uint bin = team.lane; bin < RADIX_BINS; bin += TEAM_SIZE)
            bins[bin] = 0;
        team_meet(team);
        do {
            open = boxes_in_scope(team, in, &way);
            EACH_TILE (tile, way, in, open) {
                keys found = tile_keys(team, in, tile, &way.query);
                uint inside = points_in_scope(team, in, &way, tile, found);
                EACH_OF (lane, team, inside) {
                    neighbour point = neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]);
                    local_add(&bins[bin_of(point, way.first, way.last, sieve->shift)], 1);
                }
            }
        } while (tour_next(team, &way, trail, in, turn, open));

        team_meet(team);
        for (uint bin = team.lane; bin < RADIX_BINS; bin += TEAM_SIZE) {
            if (bins[bin] > 0)
                atomic_add(&census[row * RADIX_BINS + bin], bins[bin]);
        }
        tour_report(team, &way, traces, row);
    }
}
