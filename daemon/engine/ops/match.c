#include "daemon/engine/ops/match.h"

#include <math.h>

#include "daemon/engine/ops/select.h"
#include "daemon/engine/residency/device_corpus.h"

/* A kernel, whose own arguments follow MATCH_ARGUMENTS, and its next launch. */
struct step {
    const struct tool *tool;
    const struct argument *own;
    cl_uint first_query, queries;
    cl_uint first_turn, end_turn;
    cl_mem prescored;
};

static bool launch(const struct exec *exec, const struct step *step, size_t groups)
{
    const struct device_corpus *shelf = exec->shelf;
    const cl_mem *arrays = exec->slot->device;
    cl_mem traces = exec->strategy->traced ? arrays[BUF_TRACES] : NULL;
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(shelf->parts[CORPUS_DIRECTORY]),
        ARGUMENT(shelf->parts[CORPUS_VALUES]),
        ARGUMENT(shelf->parts[CORPUS_STARTS]),
        ARGUMENT(shelf->parts[CORPUS_POSTINGS]),
        ARGUMENT(shelf->parts[CORPUS_PRIORS]),
        ARGUMENT(shelf->shape.type.columns),
        ARGUMENT(shelf->shape.rows),
        ARGUMENT(shelf->shape.blocks),
        ARGUMENT(arrays[BUF_INPUT]),
        ARGUMENT(arrays[BUF_KEY_RANGES]),
        ARGUMENT(step->first_query),
        ARGUMENT(step->queries),
        ARGUMENT(step->first_turn),
        ARGUMENT(step->end_turn),
        ARGUMENT(step->prescored),
        ARGUMENT(traces),
    };
    arguments_append(all, step->own);
    return exec_launch(exec, step->tool, groups, all);
}

/* For queries whose turns each read up to so many bytes. */
static bool take_turns(const struct exec *exec, struct step step, double each)
{
    cl_uint turns = step.queries * exec->shelf->shape.blocks;
    bool ok = true;
    for (cl_uint count = 0; ok && step.first_turn < turns; step.first_turn += count) {
        ok = exec_reserve_part(exec, turns - step.first_turn, each, &count);
        step.end_turn = step.first_turn + count;
        ok = ok && launch(exec, &step, count);
    }
    return ok;
}

/* For the step's one turn, which reads up to so many bytes. */
static bool prescore(const struct exec *exec, struct step step, double bytes)
{
    struct slot *slot = exec->slot;
    const struct key_range *key_range = &slot->batch.key_ranges[step.first_query];
    cl_uint first = step.first_query > 0 ? key_range[-1].end_item : 0, count = 0;
    double each =
        fmax(bytes / MAX(key_range->end_item - first, 1), POSTING_BLOCK * sizeof(cl_uint));
    step.tool = &exec->shelf->kit.prescore;
    step.own = ARGUMENTS(ARGUMENT(first), ARGUMENT(count), ARGUMENT(slot->device[PRESCORED]));
    step.prescored = NULL;
    bool ok = slot_fill(slot, PRESCORED, 0, POSTING_BLOCK * sizeof(cl_uint), exec->error);
    for (; ok && first < key_range->end_item; first += count)
        ok = exec_reserve_part(exec, key_range->end_item - first, each, &count) &&
             launch(exec, &step, MIN(count, slot->units));
    return ok;
}

/* The same as take_turns(), if one turn would keep a compute unit for more than a slice. */
static bool take_long_turns(const struct exec *exec, const struct step *all, double each)
{
    bool ok = true;
    for (cl_uint query = all->first_query; query < all->first_query + all->queries; query++) {
        for (cl_uint turn = 0; ok && turn < exec->shelf->shape.blocks; turn++) {
            const struct step one = {
                all->tool, all->own, query, 1, turn, turn + 1, exec->slot->device[PRESCORED]};
            ok = prescore(exec, one, each) && launch(exec, &one, 1);
        }
    }
    return ok;
}

/* Scores every block for every query, with a kernel that then does its step. Asks go together
 * while their turns are all long or all short. */
static bool score_all(const struct exec *exec, const struct tool *tool, const struct argument *own)
{
    const struct batch *batch = &exec->slot->batch;
    const struct query_group *ask = batch->groups, *end = ask + batch->used.groups;
    uint64_t longest_short = (uint64_t)exec_slice(exec) / exec->slot->units;
    bool ok = true;
    while (ok && ask < end) {
        struct step step = {tool, own, .first_query = ask->first_query};
        bool is_long = ask->max_key > longest_short;
        double each = POSTING_BLOCK;
        for (; ask < end && (ask->max_key > longest_short) == is_long; ask++)
            each = fmax(each, (double)ask->max_key);
        step.queries = (ask < end ? ask->first_query : batch->used.queries) - step.first_query;
        ok = is_long ? take_long_turns(exec, &step, each) : take_turns(exec, step, each);
    }
    return ok;
}

/* The passes are known beforehand, so the host never waits for one. */
static bool find_thresholds(const struct exec *exec)
{
    const struct kit *kit = &exec->shelf->kit;
    struct slot *slot = exec->slot;
    const cl_mem *arrays = slot->device;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < exec->queries; i++)
        highest = MAX(highest, SCORE_OF((uint32_t)slot->batch.key_ranges[i].first_key));
    bool ok = slot_fill(slot, BUF_RADIX_COUNTS, 0,
                        (size_t)exec->queries * RADIX_BINS * sizeof(cl_uint), exec->error) &&
              exec_launch(exec, &kit->aim, exec->queries,
                          ARGUMENTS(ARGUMENT(arrays[BUF_KEY_RANGES]), ARGUMENT(exec->queries),
                                    ARGUMENT(arrays[BUF_SELECTIONS])));
    for (unsigned pass = 0; ok && pass < match_select_passes(highest); pass++)
        ok = score_all(
                 exec, &kit->census,
                 ARGUMENTS(ARGUMENT(arrays[BUF_SELECTIONS]), ARGUMENT(arrays[BUF_RADIX_COUNTS]))) &&
             ranking_narrow(exec, kit);
    return ok;
}

/* The shares go where the census was. */
static bool list(const struct exec *exec)
{
    const struct kit *kit = &exec->shelf->kit;
    struct slot *slot = exec->slot;
    const cl_mem *arrays = slot->device;
    cl_uint shares = 2 * exec->queries * exec->shelf->shape.blocks + 1;
    return slot_fill(slot, BUF_RADIX_COUNTS, 0, shares * sizeof(cl_uint), exec->error) &&
           score_all(exec, &kit->count, ARGUMENTS(ARGUMENT(arrays[BUF_RADIX_COUNTS]))) &&
           exec_launch(exec, &kit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[BUF_RADIX_COUNTS]), ARGUMENT(shares))) &&
           score_all(exec, &kit->tour,
                     ARGUMENTS(ARGUMENT(arrays[BUF_RADIX_COUNTS]), ARGUMENT(arrays[BUF_OUTPUT]),
                               ARGUMENT(slot->batch.used.results), ARGUMENT(arrays[BUF_FILLED]))) &&
           ranking_sort(exec, kit);
}

bool match_run(const struct exec *exec)
{
    return find_thresholds(exec) && list(exec) && exec_download(exec);
}
