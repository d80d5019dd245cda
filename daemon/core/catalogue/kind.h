/* What an upload does differently for points and for a match index: it collects rows of that kind,
 * and builds them into a dataset. */
#ifndef DAEMON_CORE_CATALOGUE_KIND_H
#define DAEMON_CORE_CATALOGUE_KIND_H

#include "daemon/core/catalogue/change.h"
#include "proto/knnd.pb-c.h"

struct harvest {
    /* On the loop. The first fails if the rows that are expected would not fit. */
    bool (*begin)(struct upload *upload, const Knnd__UploadBegin *begin, struct error *error);
    bool (*append)(struct upload *upload, const Knnd__UploadPiece *piece, struct error *error);
    struct index_size (*size)(const struct upload *upload); /* of the rows so far */
    /* On a builder: sets the upload's extent and the index's generation, and admits that. */
    bool (*build)(struct upload *upload, struct error *error);
};

extern const struct harvest harvest_of_points, harvest_of_records;

/* Sets the dataset's generation from the points, which it leaves as they were. */
void harvest_set_generation(struct dataset *data, struct points *points);

/* Sets the dataset's corpus and generation from the records, which it clears. It blocks. */
bool harvest_corpus(struct dataset *data, struct records *records, const atomic_bool *cancel,
                    struct error *error);

#endif
