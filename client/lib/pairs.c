#include "client/lib/pairs.h"

#include <string.h>

void pairs_clear(const knnd_query *query)
{
    const struct output *output = &query->output;
    if (output->bins != NULL)
        memset(output->bins, 0, (query->edge_count - 1) * sizeof *output->bins);
    if (output->below != NULL)
        *output->below = 0;
    if (output->above != NULL)
        *output->above = 0;
}

bool pairs_check(const Knnd__Pairs *pairs, const knnd_query *query)
{
    return pairs->counts.len == (query->edge_count - 1) * sizeof(uint64_t);
}

void pairs_add(const knnd_query *query, const Knnd__Pairs *pairs)
{
    const struct output *output = &query->output;
    for (size_t bin = 0; output->bins != NULL && bin < query->edge_count - 1; bin++) {
        uint64_t count;
        memcpy(&count, pairs->counts.data + bin * sizeof count, sizeof count);
        output->bins[bin] += count;
    }
    if (output->below != NULL)
        *output->below += pairs->below;
    if (output->above != NULL)
        *output->above += pairs->above;
}
