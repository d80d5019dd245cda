/* A fuzzer's input, read as a run of choices. Once it is used up, every choice is the first. */
#ifndef TESTS_FUZZ_DICE_H
#define TESTS_FUZZ_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dice {
    const uint8_t *bytes;
    size_t left;
};

/* Below `sides`, which is at most 256. */
static inline unsigned roll(struct dice *dice, size_t sides)
{
    if (dice->left == 0)
        return 0;
    dice->left--;
    return (unsigned)(*dice->bytes++ % sides);
}

static inline bool one_in(struct dice *dice, unsigned sides)
{
    return roll(dice, sides) == sides - 1;
}

#define PICK(dice, type, ...) \
    ((type[]){__VA_ARGS__})[roll(dice, sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

#endif
