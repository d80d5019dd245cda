/* Finds the rows with the highest scores in an inverted index.
 *
 * A work-group scores one posting block for one query, in local memory, so a long list is shared
 * among as many groups as it has blocks. No score is kept: each step works them out again, which
 * costs less than a write to global memory for each posting, and takes no room.
 *
 *   match_init, match_histogram   with select_narrow, find the key of the last row wanted
 *   match_count                   counts each block's rows before that threshold, and on it
 *   prefix_sum                    turns those into places; all of the first kind come first
 *   match_list                    writes the rows whose places fit, so ties go to smaller ids
 *   sort_rows                     puts them in order
 *
 * A query may have more to read in one block than a work-group should in a launch. Then
 * match_prescore adds up its scores in global memory, some items at a time, before each step there.
 *
 * Defines: F64 as 0; those of workgroup.h; and WORDS, a power of two: how many hold a group's
 * counters. */
#include "kernels/lib/workgroup.h"
#include "kernels/select/select.h"

/* So many work-items read each list together. */
#define LIST_READERS (GROUP < 32 ? GROUP : 32)

/* Each of the `query_count` queries from the `first_query` has a task in each block, and a launch
 * takes a run of those. `prescored` is null, or has the scores of the launch's one task. */
#define MATCH_ARGUMENTS                                                                         \
    global const uint *restrict directory, global const long *restrict values,                  \
        global const uint *restrict starts, global const ushort *restrict postings,             \
        global const uint *restrict priors, uint columns, uint row_count, uint blocks,          \
        global const struct match_item *restrict items,                                         \
        global const struct key_range *restrict key_ranges, uint first_query, uint query_count, \
        uint first_task, uint end_task, global const uint *restrict prescored,                  \
        global struct trace *traces

/* The postings of one item in one block. */
typedef struct {
    uint start, end, weight;
} posting_run;

/* One query in one block. */
typedef struct {
    global const uint *directory, *starts, *priors, *prescored;
    global const long *values;
    global const ushort *postings;
    global const struct match_item *items;
    global struct trace *trace;
    local uint *counters;
    local posting_run *runs;
    uint first_item, end_item, rows;
    uint width; /* of a counter, in bits */
} match_task;

#define TASK(query, block)                                                                         \
    ((match_task){directory + (block)*columns, starts, priors, prescored, values, postings, items, \
                  traces == 0 ? 0 : traces + (query), counters, runs,                              \
                  (query) > 0 ? key_ranges[(query)-1].end_item : 0, key_ranges[query].end_item,    \
                  min(row_count - (block)*POSTING_BLOCK, POSTING_BLOCK),                           \
                  COUNTER_BITS(SCORE_OF((uint)key_ranges[query].first_key))})

#define TASK_MEMORY             \
    local uint counters[WORDS]; \
    local posting_run runs[GROUP]

/* Groups that run together share a block, and so the cache. */
#define EACH_TASK(query, block)                                                                 \
    for (uint task = first_task + get_group_id(0), query, block;                                \
         query = first_query + task % query_count, block = task / query_count, task < end_task; \
         task += get_num_groups(0))

/* As many of a block's rows as there are counters for. */
typedef struct {
    uint first, rows, words;
} window;

INLINE window window_at(match_task in, uint first)
{
    uint per_word = 32 / in.width, rows = min(sub_sat(in.rows, first), WORDS * per_word);
    return (window){first, rows, (rows + per_word - 1) / per_word};
}

#define EACH_WINDOW(part, in)                           \
    for (window part = window_at(in, 0); part.rows > 0; \
         part = window_at(in, part.first + part.rows))

/* ---- Scoring ---- */

/* The first keyword whose value is above that one, or else on it too. */
INLINE uint find_keyword(match_task in, uint first, uint end, long value, bool or_on)
{
    while (first < end) {
        uint middle = first + (end - first) / 2;
        bool found = in.values[middle] > value || (or_on && in.values[middle] == value);
        end = found ? middle : end;
        first = found ? first : middle + 1;
    }
    return first;
}

INLINE posting_run find_run(match_task in, struct match_item item)
{
    uint end = in.directory[item.column + 1];
    uint first = find_keyword(in, in.directory[item.column], end, item.low, true);
    /* Values are distinct, so a narrow range has few. */
    ulong width = (ulong)item.high - (ulong)item.low;
    end = width < end - first ? first + (uint)width + 1 : end;
    return (posting_run){in.starts[first],
                         in.starts[find_keyword(in, first, end, item.high, false)], item.weight};
}

INLINE void add_run(match_task in, window part, posting_run list)
{
#pragma unroll 4
    for (uint at = list.start + get_local_id(0) % LIST_READERS; at < list.end; at += LIST_READERS) {
        uint row = in.postings[at] - part.first, bit = row * in.width;
        if (row < part.rows && (in.priors == 0 || in.priors[at] <= list.start))
            local_add(&in.counters[bit / 32], list.weight << bit % 32);
    }
}

INLINE uint prescored_word(match_task in, window part, uint word)
{
    uint counters = 0;
    for (uint bit = 0; bit < 32; bit += in.width)
        counters |= in.prescored[part.first + (32 * word + bit) / in.width] << bit;
    return counters;
}

/* The whole work-group scores a window's rows into the counters. */
INLINE void score(match_task in, window part)
{
    uint own = get_local_id(0);
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (uint word = own; word < part.words; word += GROUP)
        in.counters[word] = in.prescored != 0 ? prescored_word(in, part, word) : 0;
    group_barrier(CLK_LOCAL_MEM_FENCE); /* there may be no items */
    for (uint first = in.prescored != 0 ? in.end_item : in.first_item; first < in.end_item;
         first += GROUP) {
        uint count = min(in.end_item - first, (uint)GROUP);
        if (own < count)
            in.runs[own] = find_run(in, in.items[first + own]);
        group_barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = own / LIST_READERS; i < count; i += GROUP / LIST_READERS)
            add_run(in, part, in.runs[i]);
        group_barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (in.trace != 0 && own == 0) {
        in.trace->k_class = in.width;
        atomic_inc(&in.trace->passes);
    }
}

/* This work-item's rows, in order, but for some that scored 0. Its share of words is odd, so that
 * its neighbours read other banks. */
#define EACH_SCORE(row, key, in, part)                                                      \
    for (uint share = (part.words + GROUP - 1) / GROUP | 1, word = get_local_id(0) * share, \
              end = min(word + share, part.words);                                          \
         word < end; word++)                                                                \
        for (uint rest = in.counters[word], row = word * (32 / in.width), key;              \
             key = SCORE_OF(rest & ~0U >> (32 - in.width)), rest != 0 && row < part.rows;   \
             rest = rest >> 1 >> (in.width - 1), row++)

/* Adds some items' scores for one task. The work-groups share out those items. */
GROUP_KERNEL match_prescore(MATCH_ARGUMENTS, uint first_item, uint item_count,
                            global uint *restrict sums)
{
    TASK_MEMORY;
    match_task in = TASK(first_query, first_task);
    in.first_item = first_item + item_count * get_group_id(0) / get_num_groups(0);
    in.end_item = first_item + item_count * (get_group_id(0) + 1) / get_num_groups(0);
    EACH_WINDOW (part, in) {
        score(in, part);
        EACH_SCORE (row, key, in, part)
            atomic_add(&sums[part.first + row], SCORE_OF(key));
    }
}

/* ---- The threshold ---- */

GROUP_KERNEL match_init(global const struct key_range *restrict key_ranges, uint query_count,
                        global struct select_state *restrict selections)
{
    EACH_OWN (query, query_count)
        selections[query] =
            (struct select_state){.left = key_ranges[query], .shift = shift_for(key_ranges[query])};
}

/* The radix counts start at zero. A selection that is down to one key counts nothing, which ends
 * it. */
GROUP_KERNEL match_histogram(MATCH_ARGUMENTS, global const struct select_state *restrict selections,
                             global uint *restrict radix_counts)
{
    TASK_MEMORY;
    local uint bins[RADIX_BINS];
    EACH_TASK (query, block) {
        const struct select_state selection = selections[query];
        const neighbour first = FIRST_OF(selection.left), last = LAST_OF(selection.left);
        if (selection.left.results == 0 || first.key >= last.key)
            continue;
        for (uint bin = get_local_id(0); bin < RADIX_BINS; bin += GROUP)
            bins[bin] = 0;
        const match_task in = TASK(query, block);
        EACH_WINDOW (part, in) {
            score(in, part);
            EACH_SCORE (row, key, in, part) {
                if (key >= first.key && key <= last.key)
                    local_add(&bins[bin_of(neighbour_of(key, 0), first, last, selection.shift)], 1);
            }
        }
        group_barrier(CLK_LOCAL_MEM_FENCE);
        for (uint bin = get_local_id(0); bin < RADIX_BINS; bin += GROUP) {
            if (bins[bin] > 0)
                atomic_add(&radix_counts[query * RADIX_BINS + bin], bins[bin]);
        }
    }
}

/* ---- The rows ---- */

/* Counts this work-item's rows: those before the threshold in the low half, and those on it in the
 * high. */
INLINE uint count_own(match_task in, window part, uint threshold)
{
    uint counts = 0;
    EACH_SCORE (row, key, in, part)
        counts += key < threshold ? 1 : key == threshold ? 1 << 16 : 0;
    return counts;
}

INLINE uint2 halves_of(uint counts)
{
    return (uint2)(counts & 0xffff, counts >> 16);
}

/* The counts are [query][before, on][block], and start at zero. */
GROUP_KERNEL match_count(MATCH_ARGUMENTS, global uint *restrict block_counts)
{
    TASK_MEMORY;
    EACH_TASK (query, block) {
        const match_task in = TASK(query, block);
        uint2 own = 0;
        EACH_WINDOW (part, in) {
            score(in, part);
            own += halves_of(count_own(in, part, (uint)key_ranges[query].last_key));
        }
        if (own.x > 0)
            atomic_add(&block_counts[2 * query * blocks + block], own.x);
        if (own.y > 0)
            atomic_add(&block_counts[(2 * query + 1) * blocks + block], own.y);
    }
}

/* The places are the prefix sums of those counts, with one more at the end. */
GROUP_KERNEL match_list(MATCH_ARGUMENTS, global const uint *restrict all_places,
                        global struct batch_header *output, uint result_count,
                        global uint *restrict filled)
{
    TASK_MEMORY;
    local uint sums[GROUP];
    EACH_TASK (query, block) {
        global const uint *places = all_places + 2 * query * blocks;
        global uint *keys = (global uint *)(output + 1) + key_ranges[query].first_result;
        global uint *ids = keys + result_count;
        uint results = key_ranges[query].results, threshold = (uint)key_ranges[query].last_key;
        if (block == 0 && get_local_id(0) == 0)
            filled[query] = min(places[2 * blocks] - places[0], results);

        uint2 next = (uint2)(places[block], places[blocks + block]) - places[0];
        uint2 end = (uint2)(places[block + 1], places[blocks + block + 1]) - places[0];
        /* By halves, because oclgrind gets the min() of a vector and a scalar wrong. */
        if (next.x >= min(end.x, results) && next.y >= min(end.y, results))
            continue;
        const match_task in = TASK(query, block);
        EACH_WINDOW (part, in) {
            score(in, part);
            uint total, earlier = group_scan(sums, count_own(in, part, threshold), &total);
            uint2 own = next + halves_of(earlier);
            next += halves_of(total);
            EACH_SCORE (row, key, in, part) {
                uint place = key < threshold ? own.x++ : key == threshold ? own.y++ : results;
                if (place < results) {
                    keys[place] = key;
                    ids[place] = block * POSTING_BLOCK + part.first + row;
                }
            }
        }
    }
}
