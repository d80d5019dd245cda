/* Counts what is left in each query's sieve, by its bins. The census starts at zero.
 *
 * Defines: those of tour.h. */
#include "sieve.h"
#include "tour.h"

/* Returns false if none of those leaves is this team's. */
INLINE bool stay_home(tour *way, global const struct sieve *sieve)
{
    bool any = (way->ours & sieve->home_mask * TILE) == 0;
    way->ours |= sieve->home * TILE;
    way->our_mask |= sieve->home_mask * TILE;
    return any;
}

GROUP_KERNEL census(TOUR_ARGUMENTS, global const struct sieve *restrict sieves,
                    global uint *restrict census)
{
    LANES_BEGIN(team);
    local uint all_bins[TEAMS][CENSUS_BINS];
    local uint *bins = all_bins[team_in_group()];
    const search in = SEARCH;

    EACH_TURN (turn) {
        uint row = ROW_OF(turn), open;
        global const struct sieve *sieve = sieves + row;
        tour way;
        tour_trail trail;
        if (sieve->left.results == 0 || !tour_start(&way, in, &sieve->left, row, turn, spread) ||
            !stay_home(&way, sieve))
            continue;
        for (uint bin = team.lane; bin < CENSUS_BINS; bin += TEAM_SIZE)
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
        } while (tour_advance(&way, trail, in, open));

        team_meet(team);
        for (uint bin = team.lane; bin < CENSUS_BINS; bin += TEAM_SIZE) {
            if (bins[bin] > 0)
                atomic_add(&census[row * CENSUS_BINS + bin], bins[bin]);
        }
        tour_report(team, &way, traces, row);
    }
}
