#include "daemon/core/queries/question.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/server/protobuf/reply.h"

/* Reaches that differ by less than one part in this many of a doubling cost about the same. */
#define GRADES 4

void search_discard(struct search *search)
{
    if (search->question->clear != NULL)
        search->question->clear(search);
    free(search->extra);
    free(search->piece);
    free(search);
}

bool search_allocate(struct search *search, size_t size, struct error *error)
{
    search->extra = malloc(size);
    search->task.cost += size;
    return search->extra != NULL || error_no_memory(error);
}

void search_set_pace_key(struct search *search, double reach)
{
    double grade = exp2(ceil(log2(reach) * GRADES) / GRADES);
    search->item.group.max_key = largest_key_within(&search->form.converter, grade);
}

void search_reply(struct search *search, struct piece piece, struct scratch *scratch)
{
    piece.first_row = search->queries.first_row + search->answered;
    search->answered += (uint32_t)piece.rows - piece.continued;
    form_pack(&search->form, search->piece, search->task.id, search_has_more(search), &piece,
              scratch);
}

void search_reply_empty(struct search *search)
{
    search_reply(search, (struct piece){0}, NULL);
}

void search_pack(struct search *search, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = reply_envelope(search->task.id, search_has_more(search), which, body);
    frame_pack_into(search->piece, &reply.base, NULL);
}
