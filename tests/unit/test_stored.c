/* The file of one index. */
#include "tests/testing.h"

#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/index/kdtree/pca.h"
#include "tests/stored/examples.h"
#include "tests/stored/forge.h"

/* Three levels and several blocks. */
static const struct example large = {"large",         SCALAR_F32,       50000,           5,
                                     .rotated = true, .labelled = true, .skipping = true};

struct image {
    uint8_t *bytes; /* with a spare one */
    size_t size;
};

/* Closes the file. */
static struct image image_of(int fd)
{
    struct stat status;
    require(fstat(fd, &status) == 0);
    struct image image = {calloc((size_t)status.st_size + 1, 1), (size_t)status.st_size};
    require(image.bytes != NULL && pread(fd, image.bytes, image.size, 0) == status.st_size);
    close(fd);
    return image;
}

static struct image write_image(const struct dataset *dataset)
{
    struct error error;
    int fd = forge_file(NULL, 0);
    require(index_file_write(fd, dataset, NULL, &error));
    return image_of(fd);
}

static struct dataset build(const char *name)
{
    const struct example *example = examples;
    while (example->name != NULL && strcmp(example->name, name) != 0)
        example++;
    return example_build(example->name != NULL ? example : &large, 1);
}

static struct image build_image(const char *name)
{
    struct dataset dataset = build(name);
    struct image image = write_image(&dataset);
    dataset_clear(&dataset);
    return image;
}

static struct dataset read_image(struct image image, unsigned threads)
{
    struct dataset dataset;
    struct error error;
    int fd = forge_file(image.bytes, image.size);
    if (!read_whole(fd, &dataset, threads, &error))
        fail_msg("%s", error.message);
    close(fd);
    require(dataset.tree != NULL || dataset.corpus != NULL);
    return dataset;
}

static void assert_refused(struct image image, const char *reason)
{
    struct dataset dataset;
    struct error error;
    int fd = forge_file(image.bytes, image.size);
    if (read_whole(fd, &dataset, 3, &error))
        fail_msg("accepted, in spite of: %s", reason);
    assert_int_equal(error.code, ERROR_STORAGE);
    assert_contains(error.message, reason);
    dataset_clear(&dataset);
    close(fd);
}

static void assert_writes_as(const struct dataset *dataset, struct image due)
{
    struct image image = write_image(dataset);
    require(image.size == due.size);
    assert_memory_equal(image.bytes, due.bytes, due.size);
    free(image.bytes);
}

/* ---- Good files ---- */

static void assert_same_tree(const struct tree *built, const struct tree *read)
{
    require(read != NULL);
    assert_memory_equal(&built->prune_stats, &read->prune_stats, sizeof(struct prune_stats));
    if (built->extent != NULL)
        assert_memory_equal(built->extent, read->extent,
                            built->shape.dimensions * sizeof *read->extent);
    for (int part = 0; part < TREE_PARTS; part++) {
        size_t size = built->shape.part_size[part];
        require(read->shape.part_size[part] == size);
        require(size == 0 || memcmp(built->parts[part], read->parts[part], size) == 0);
    }
}

static void round_trip(const struct example *example)
{
    /* Any byte that the build left unset would differ between the two. */
    mallopt(M_PERTURB, 0x55);
    struct dataset built = example_build(example, 1);
    struct image image = write_image(&built);
    mallopt(M_PERTURB, 0x33);
    struct dataset again = example_build(example, 4), read = read_image(image, 3);
    assert_writes_as(&again, image);
    mallopt(M_PERTURB, 0);

    assert_same_rows(&built, &read);
    if (built.tree != NULL)
        assert_same_tree(built.tree, read.tree);
    forge_seal(image.bytes, image.size); /* as documented, so nothing changes */
    assert_writes_as(&read, image);

    free(image.bytes);
    dataset_clear(&built);
    dataset_clear(&again);
    dataset_clear(&read);
}

static void every_kind_comes_back_whole(void **state)
{
    (void)state;
    for (const struct example *example = examples; example->name != NULL; example++)
        round_trip(example);
    round_trip(&large);
    for (enum metric metric = 0; metric < METRICS; metric++)
        round_trip(&(struct example){"", SCALAR_F32, 40, 2, .metric = metric,
                                     .flat = metric == METRIC_DOT});
}

static void every_shape_comes_back_whole(void **state)
{
    (void)state;
    const uint32_t rows[] = {0, 1, 31, 32, 33, 1023, 1024, 1025, 32 * LEAF, 32 * LEAF + 1};
    for (size_t i = 0; i < 2 * COUNT(rows); i++)
        round_trip(&(struct example){"", i % 3 ? SCALAR_F32 : SCALAR_F64, rows[i / 2], 1 + i % 5,
                                     .rotated = i % 2, .labelled = true});
    for (size_t i = 0; i < COUNT(rows); i++)
        round_trip(&(struct example){"", i % 2 ? SCALAR_F32 : SCALAR_F64, rows[i], 1 + i % 5,
                                     .flat = true, .skipping = i % 3 == 0});

    const uint32_t records[] = {0, 1, POSTING_BLOCK, 2 * POSTING_BLOCK + 1};
    for (size_t i = 0; i < CORPUS_CONTENTS * COUNT(records); i++)
        round_trip(&(struct example){"", .rows = records[i / CORPUS_CONTENTS], 1, .matched = true,
                                     .content = i % CORPUS_CONTENTS, .multivalued = i % 2});
}

static void files_of_version_1_are_still_read(void **state)
{
    (void)state;
    for (const struct example *example = examples; example->name != NULL; example++) {
        char path[sizeof STORED_FILES + 64];
        snprintf(path, sizeof path, STORED_FILES "/1/%s.knnd", example->name);
        struct image image = image_of(open(path, O_RDONLY));
        struct dataset due = example_build(example, 1), read = read_image(image, 2);
        assert_same_rows(&due, &read);
        if (!example->uncentred)
            assert_writes_as(&read, image); /* for as long as that is the version written */
        dataset_clear(&due);
        dataset_clear(&read);
        free(image.bytes);
    }
}

static void cancelling_stops_a_write_and_a_read(void **state)
{
    (void)state;
    const atomic_bool cancel = true;
    struct dataset dataset = build("large"), read = {0};
    struct index_header header;
    struct error error;
    int fd = forge_file(NULL, 0);
    assert_false(index_file_write(fd, &dataset, &cancel, &error));
    assert_int_equal(error.code, ERROR_CANCELLED);

    require(index_file_write(fd, &dataset, NULL, &error) &&
            index_file_read_header(fd, &header, &read, &error));
    assert_int_equal(header.shape.rows, large.rows);
    assert_int_equal(header.shape.tree.size, dataset.tree->shape.size);
    assert_null(read.tree);
    assert_false(index_file_read_body(fd, &header, &read, 2, &cancel, &error));
    assert_int_equal(error.code, ERROR_CANCELLED);
    close(fd);
    dataset_clear(&dataset);
    dataset_clear(&read);
}

/* ---- Accidents ---- */

static void any_flipped_byte_is_refused(void **state)
{
    (void)state;
    struct image image = build_image("mixed");
    for (size_t at = 0; at < image.size; at++) {
        uint8_t flip = (uint8_t)(2 << at % 7);
        image.bytes[at] ^= flip;
        assert_refused(image, at < 8 ? "not a knnd index" : at < 12 ? "version" : "checksum");
        image.bytes[at] ^= flip;
    }
    free(image.bytes);

    image = build_image("large");
    image.bytes[image.size - 1] ^= 1;
    assert_refused(image, "fail their checksum");
    image.bytes[300000] ^= 1;
    assert_refused(image, "damaged: bytes 262144 to 524287 fail their checksum");
    free(image.bytes);
}

static void any_other_length_is_refused(void **state)
{
    (void)state;
    struct image image = build_image("empty");
    for (size_t size = 0; size < image.size; size++)
        assert_refused((struct image){image.bytes, size}, "the file is truncated");
    assert_refused((struct image){image.bytes, image.size + 1}, "the file is too long");

    struct dataset dataset = {0};
    struct index_header header;
    struct error error;
    int fd = forge_file(image.bytes, image.size);
    require(index_file_read_header(fd, &header, &dataset, &error) && ftruncate(fd, 200) == 0);
    assert_false(index_file_read_body(fd, &header, &dataset, 1, NULL, &error));
    assert_contains(error.message, "truncated while");
    close(fd);
    dataset_clear(&dataset);
    free(image.bytes);
}

/* ---- Forgeries, under right checksums ---- */

static void a_forged_header_is_refused(void **state)
{
    (void)state;
    const uint64_t nan = 0x7ff8000000000000, minus_one = 0xbff0000000000000;
    const struct {
        const char *example;
        size_t offset, size;
        uint64_t value;
        const char *reason;
    } forgeries[] = {
        {"mixed", 8, 4, 2, "needs a newer knnd: this one does not know format version 2"},
        {"mixed", 8, 4, 0, "no format version 0"},
        {"mixed", 12, 4, 4, "does not know index kind 4"},
        {"mixed", 24, 8, 0, "no generation"},
        {"mixed", 32, 8, MAX_ROWS, "length does not suit"},
        {"mixed", 32, 8, (UINT64_C(1) << 32) + 100, "in 4294967396 rows"},
        {"mixed", 40, 8, 101, "101 points in 100 rows"},
        {"mixed", 40, 8, 84, "position 84 has the wrong id"},
        {"mixed", 40, 8, 86, "position 85 has the wrong id"},
        {"mixed", 48, 4, 0, "0 dimensions"},
        {"mixed", 48, 4, 4097, "4097 dimensions"},
        {"mixed", 48, 4, 1024, "lacks its periods"},
        {"mixed", 52, 4, 3, "does not know coordinate type 3"},
        {"sphere", 52, 4, 1, "its sphere"},
        {"sphere", 48, 4, 2, "its sphere"},
        {"mixed", 56, 4, 7, "does not know metric 7"},
        {"manhattan", 56, 4, 6, "it has a tree"},
        {"mixed", 56, 4, 4, "its periods"},
        {"mixed", 60, 4, 13, "does not know flags 8"},
        {"columns", 60, 4, 128, "widened"},
        {"chebyshev", 60, 4, 128, "widened"},
        {"manhattan", 60, 4, 2, "rotated"},
        {"periodic", 60, 4, 3, "rotated"},
        {"periodic", 60, 4, 1, "a coordinate out of range"}, /* centred, but not marked so */
        {"manhattan", 60, 4, 4, "length does not suit"},
        {"mixed", 64, 8, nan, "effort"},
        {"mixed", 72, 8, minus_one, "effort"},
        {"mixed", 80, 8, nan, "effort"},
        {"mixed", 88, 8, 0x7ff0000000000000, "effort"},
        {"mixed", 108, 4, UINT32_MAX, "legend is too long"},
        {"mixed", 108, 4, 60000, "legend is too long"},
        {"mixed", 128, 8, 0, "its periods"},
        {"mixed", 128, 8, nan, "its periods"},
        {"periodic", 128, 1, 1, "its periods"}, /* no float32 */
        {"columns", 128, 1, '\n', "column 0 has no valid name"},
        {"columns", 130, 1, 0xff, "column 1 has no valid name"},
        {"columns", 140, 1, 'z', "column 2 has no valid name"},
        {"columns", 128, 1, 0, "too many"},
        {"unit", 128, 1, 0, "no valid coordinate unit"},
        {"unit", 128, 1, 0xff, "no valid coordinate unit"},
        {"unit", 108, 4, 3, "no valid coordinate unit"},
        {"sphere", 60, 4, 32, "no valid coordinate unit"},
        {"flat", 56, 4, 2, "it is flat, which"},
        {"flat", 60, 4, 2, "does not know flags 2"},
        {"flat", 96, 4, 0, "revision 0"},
        {"flat", 40, 8, 1099, "row 1099 has the wrong position"},
        {"flat", 4096 + 56, 4, 0x7fc00000, "position 1 has a coordinate out of range"},
        {"flat", (size_t)17 * 4096, 4, 1, "row 0 has the wrong position"},
        {"flat", 17 * 4096 + 4 * 1099, 4, NO_ID, "a point has no row"},
        {"match-integers", 32, 8, UINT64_C(1) << 32, "do not agree"},
        {"match-integers", 40, 8, 20, "do not agree"},
        {"match-integers", 48, 4, 0, "0 dimensions"},
        {"match-integers", 52, 4, 1, "does not know type of row 1"},
        {"match-integers", 56, 4, 2, "only text has n-grams"},
        {"match-integers", 60, 4, 5, "does not know flags 1"},
        {"match-integers", 72, 8, 1, "do not agree"},
        {"match-keywords", 32, 8, 98, "has no row"},
        {"match-keywords", 60, 4, 0, "gives its row a second value"},
        {"match-tokens", 48, 4, 2, "has 1 dimension"},
        {"match-tokens", 80, 8, UINT64_MAX, "do not agree"},
        {"match-tokens", 88, 8, 1, "do not agree"},
        {"match-text", 56, 4, 9, "2 to 8 characters"},
        {"match-text", 88, 8, 1, "length does not suit"},
    };
    for (size_t i = 0; i < COUNT(forgeries); i++) {
        struct image image = build_image(forgeries[i].example);
        memcpy(image.bytes + forgeries[i].offset, &forgeries[i].value, forgeries[i].size);
        forge_seal(image.bytes, image.size);
        assert_refused(image, forgeries[i].reason);
        free(image.bytes);
    }
}

static void assert_forgery_refused(const struct dataset *dataset, void *place, const void *forged,
                                   size_t size, const char *reason)
{
    uint64_t truth;
    memcpy(&truth, place, size);
    memcpy(place, forged, size);
    struct image image = write_image(dataset);
    assert_refused(image, reason);
    memcpy(place, &truth, size);
    free(image.bytes);
}

static void forged_coordinates_are_refused(void **state)
{
    (void)state;
    const struct {
        const char *example;
        enum tree_part part;
        size_t at;
        double value;
        const char *reason;
    } forgeries[] = {
        {"manhattan", TREE_TILES, 5, NAN, "position 5 has a coordinate out of range"},
        {"manhattan", TREE_TILES, 5, 2e17, "position 5 has a coordinate out of range"},
        {"chebyshev", TREE_TILES, 5, -INFINITY, "position 5 has a coordinate out of range"},
        {"periodic", TREE_TILES, 5, 25, "position 5 has a coordinate out of range"},
        {"periodic", TREE_TILES, 5, -25.5, "position 5 has a coordinate out of range"},
        {"manhattan", TREE_TILES, 3 * 3 * 32 + 4, 0, "position 100 has a coordinate"},
        {"manhattan", TREE_TILES, 5, 1000, "box 0 does not fit"},
        {"rotated-f64", TREE_TILES, 5, 1000, "box 0 does not fit"},
        {"euclidean-f32", TREE_SPLITS, 3, 2, "plane 1 has no valid axis"},
        {"euclidean-f32", TREE_SPLITS, 3, -1, "plane 1 has no valid axis"},
        {"euclidean-f32", TREE_SPLITS, 3, NAN, "plane 1 has no valid axis"},
        {"rotated-f64", TREE_SPLITS, 1, MAX_AXES, "plane 0 has no valid axis"},
        {"rotated-f64", TREE_BASIS, BASIS_ROW, NAN, "its basis"},
        {"rotated-f64", TREE_BASIS, 1, 1, "its basis"},
        {"rotated-f64", TREE_BASIS, 0, 1000, "box 0 does not fit"},
    };
    for (size_t i = 0; i < COUNT(forgeries); i++) {
        struct dataset dataset = build(forgeries[i].example);
        size_t size = scalar_size(dataset.space.type);
        double forged;
        scalar_set(dataset.space.type, &forged, 0, forgeries[i].value);
        assert_forgery_refused(
            &dataset, (char *)dataset.tree->parts[forgeries[i].part] + forgeries[i].at * size,
            &forged, size, forgeries[i].reason);
        dataset_clear(&dataset);
    }
}

/* Changes every `step`th word in turn, in three ways. */
static void assert_words_matter(const struct dataset *dataset, void *array, size_t size,
                                size_t step, const char *reason)
{
    uint32_t *words = array;
    for (size_t at = 0; at < size / sizeof *words; at += step) {
        const uint32_t forgeries[] = {words[at] + 1, words[at] - 1, words[at] == NO_ID ? 0 : NO_ID};
        assert_forgery_refused(dataset, &words[at], &forgeries[at / step % COUNT(forgeries)],
                               sizeof *words, reason);
    }
}

static void no_box_id_or_position_can_change(void **state)
{
    (void)state;
    const char *const names[] = {"empty", "skipped", "rotated-f32", "large"};
    const enum tree_part parts[] = {TREE_IDS, TREE_BOXES, TREE_BOX_IDS, TREE_PLAIN_BOXES};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct dataset dataset = build(names[i]);
        struct tree *tree = dataset.tree;
        bool every = tree->rows < large.rows;
        for (size_t j = 0; j < COUNT(parts); j++) {
            size_t size = tree->shape.part_size[parts[j]];
            assert_words_matter(&dataset, tree->parts[parts[j]], size, every ? 1 : size / 100 | 1,
                                "damaged");
        }
        assert_words_matter(&dataset, tree->positions, tree->rows * sizeof *tree->positions,
                            every ? 1 : 2003, "position");
        dataset_clear(&dataset);
    }
}

static void a_forged_corpus_is_refused(void **state)
{
    (void)state;
    struct dataset dataset = build("match-text");
    struct corpus *corpus = dataset.corpus;
    uint32_t *directory = corpus->parts[CORPUS_DIRECTORY], *starts = corpus->parts[CORPUS_STARTS];
    int64_t *values = corpus->parts[CORPUS_VALUES];
    uint64_t *terms = corpus->lexicon.terms.starts, *lines = corpus->lines.starts;
    const struct {
        void *place;
        size_t size;
        uint64_t value;
        const char *reason;
    } forgeries[] = {
        {directory, 4, 1, "its lists"},
        {directory + 1, 4, corpus->shape.keywords + 1, "its lists"},
        {starts + 5, 4, UINT32_MAX, "its lists"},
        {starts + corpus->shape.keywords, 4, corpus->shape.postings + 1, "its lists"},
        {values + 1, 8, (uint64_t)values[0], "keyword 1 is out of order"},
        {corpus->parts[CORPUS_POSTINGS], 2, 100, "posting 0 has no row"},
        {terms, 8, 1, "its terms or lines"},
        {terms + 3, 8, UINT64_MAX, "its terms or lines"},
        {lines + 100, 8, lines[100] + 1, "its terms or lines"},
        {corpus->lines.bytes, 1, 0xff, "row 1 is not valid text"},
    };
    for (size_t i = 0; i < COUNT(forgeries); i++)
        assert_forgery_refused(&dataset, forgeries[i].place, &forgeries[i].value, forgeries[i].size,
                               forgeries[i].reason);
    dataset_clear(&dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_comes_back_whole),
        cmocka_unit_test(every_shape_comes_back_whole),
        cmocka_unit_test(files_of_version_1_are_still_read),
        cmocka_unit_test(cancelling_stops_a_write_and_a_read),
        cmocka_unit_test(any_flipped_byte_is_refused),
        cmocka_unit_test(any_other_length_is_refused),
        cmocka_unit_test(a_forged_header_is_refused),
        cmocka_unit_test(forged_coordinates_are_refused),
        cmocka_unit_test(no_box_id_or_position_can_change),
        cmocka_unit_test(a_forged_corpus_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
