/* A tree's chunks and their top tree, assembled on the host as a device would get them. */
#include "tests/testing.h"

#include "daemon/engine/selftest/sample.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/chunk.h"

/* Two levels of nodes above the leaves, and a last leaf and tile that are not full. */
#define POINTS (69 * LEAF + 40)
#define DIMENSIONS 3
#define TREES 3 /* plain, rotated and periodic */

static const uint32_t chunk_sizes[] = {1, 2, 32, 64, 128};
static struct tree *trees[TREES];

static int build_trees(void **state)
{
    static const double periods[DIMENSIONS] = {1, 2, 3};
    (void)state;
    for (size_t nth = 0; nth < TREES; nth++) {
        struct points points = {.space = {.type = nth == 0 ? SCALAR_F64 : SCALAR_F32,
                                          .dimensions = DIMENSIONS,
                                          .periods = nth == 2 ? periods : NULL}};
        struct error error;
        uint64_t random = 1;
        require(sample_append(&points, SAMPLE_NOISE, POINTS, true, &random, &error));
        trees[nth] = tree_build(&points, nth == 1, 1, NULL, &error);
        require(trees[nth] != NULL);
        points_clear(&points);
    }
    return 0;
}

static int destroy_trees(void **state)
{
    (void)state;
    for (size_t nth = 0; nth < TREES; nth++)
        tree_destroy(trees[nth]);
    return 0;
}

/* What no byte range fills is NaN, which encloses nothing. */
static struct tree *assemble(const struct tree *tree, uint32_t leaves, uint32_t nth)
{
    struct chunk chunk;
    require(chunk_cut(&chunk, tree, leaves, nth));
    const struct tree_shape largest = chunk_shape(&tree->shape, leaves, 0);
    struct tree *copy = tree_allocate(&chunk.shape, 0);
    require(copy != NULL && chunk.byte_range_count <= MAX_BYTE_RANGES);
    for (int part = 0; part < TREE_PARTS; part++) {
        require(chunk.shape.part_size[part] <= largest.part_size[part]);
        if (copy->parts[part] != NULL)
            memset(copy->parts[part], 0xff, chunk.shape.part_size[part]);
    }
    for (const struct byte_range *at = chunk.byte_ranges;
         at < chunk.byte_ranges + chunk.byte_range_count; at++) {
        size_t skipped = (uintptr_t)at->bytes - (uintptr_t)tree->parts[at->part];
        size_t whole = tree->shape.part_size[at->part];
        bool is_top_node =
            chunk.top_nodes != NULL && at->offset == 0 &&
            (at->part == TREE_BOXES || at->part == TREE_BOX_IDS || at->part == TREE_PLAIN_BOXES);
        require(is_top_node || (skipped < whole && at->size <= whole - skipped));
        require(at->offset + at->size <= chunk.shape.part_size[at->part]);
        memcpy((char *)copy->parts[at->part] + at->offset, at->bytes, at->size);
    }
    chunk_clear(&chunk);
    return copy;
}

static uint32_t id_at(const struct tree *tree, size_t position)
{
    return ((const uint32_t *)tree->parts[TREE_IDS])[position];
}

static double side(struct boxes boxes, size_t box, size_t axis, bool is_high)
{
    return scalar_get(boxes.type, boxes.sides,
                      tree_side_at(boxes.axes, box, axis) + (is_high ? TILE : 0));
}

/* That a box of `holder` encloses the point at that position of the whole tree. A rotated box must
 * enclose its tile's. */
static void check_box(const struct tree *holder, size_t box, const struct tree *tree,
                      size_t position)
{
    const struct tree_shape *shape = &tree->shape;
    const struct boxes boxes = boxes_of(holder), tiles = boxes_of(tree);
    size_t tile = (size_t)shape->first_leaf * TILE + position / TILE;
    require(boxes.ids[box] <= id_at(tree, position));
    for (size_t axis = 0; axis < shape->axes; axis++)
        require(side(boxes, box, axis, false) <= side(tiles, tile, axis, false) &&
                side(boxes, box, axis, true) >= side(tiles, tile, axis, true));

    if (shape->rotated && box / TILE >= holder->shape.first_leaf)
        return;
    const struct boxes plain = shape->rotated ? plain_boxes_of(holder) : boxes;
    for (size_t j = 0; j < DIMENSIONS; j++) {
        double value = tree_get(tree, position, j);
        require(side(plain, box, j, false) <= value && value <= side(plain, box, j, true));
    }
}

/* Returns where the next one starts in the whole tree. */
static size_t check_chunk(const struct tree *chunk, const struct tree *tree, size_t first)
{
    for (size_t at = 0; at < chunk->shape.points; at++) {
        require(id_at(chunk, at) == id_at(tree, first + at));
        for (size_t j = 0; j < DIMENSIONS; j++)
            require(tree_get(chunk, at, j) == tree_get(tree, first + at, j));
        size_t node = (size_t)chunk->shape.first_leaf * TILE + at / TILE + 1;
        for (; node > 0; node = (node - 1) / TILE)
            check_box(chunk, node - 1, tree, first + at);
    }
    if (tree->shape.periodic)
        assert_memory_equal(chunk->parts[TREE_PERIODS], tree->parts[TREE_PERIODS],
                            tree->shape.part_size[TREE_PERIODS]);
    return first + chunk->shape.points;
}

static void chunks_are_trees_that_hold_every_point_once(void **state)
{
    (void)state;
    for (size_t i = 0; i < TREES * COUNT(chunk_sizes); i++) {
        const struct tree *tree = trees[i % TREES];
        uint32_t leaves = chunk_sizes[i / TREES];
        size_t position = 0;
        for (uint32_t nth = 0; nth < chunk_count(&tree->shape, leaves); nth++) {
            struct tree *chunk = assemble(tree, leaves, nth);
            position = check_chunk(chunk, tree, position);
            tree_destroy(chunk);
        }
        assert_int_equal(position, tree->shape.points);
    }
}

static void the_top_tree_encloses_each_chunk_and_routes_like_the_tree(void **state)
{
    static const enum tree_part shared[] = {TREE_SPLITS, TREE_BASIS, TREE_PERIODS};
    (void)state;
    for (size_t i = 0; i < TREES * COUNT(chunk_sizes); i++) {
        const struct tree *tree = trees[i % TREES];
        uint32_t leaves = chunk_sizes[i / TREES];
        struct tree *top = chunk_top_tree(tree, leaves);
        require(top != NULL);
        for (size_t position = 0; position < tree->shape.points; position++)
            check_box(top, position / LEAF / leaves, tree, position);
        for (size_t j = 0; j < COUNT(shared); j++) {
            size_t size = tree->shape.part_size[shared[j]];
            require(top->shape.part_size[shared[j]] == size);
            assert_memory_equal(top->parts[shared[j]], tree->parts[shared[j]], size);
        }
        tree_destroy(top);
    }
}

static void the_last_of_four_billion_points_have_a_chunk(void **state)
{
    (void)state;
    const struct tree_shape whole = tree_reshape(&trees[0]->shape, MAX_ROWS);
    assert_int_equal(chunk_count(&whole, 1024), MAX_CHUNKS);
    assert_int_equal(chunk_shape(&whole, 1024, MAX_CHUNKS - 1).points, 1024 * LEAF - 1);
    assert_int_equal(chunk_shape(&whole, whole.leaves, 0).points, MAX_ROWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_are_trees_that_hold_every_point_once),
        cmocka_unit_test(the_top_tree_encloses_each_chunk_and_routes_like_the_tree),
        cmocka_unit_test(the_last_of_four_billion_points_have_a_chunk),
    };
    return cmocka_run_group_tests(tests, build_trees, destroy_trees);
}
