/* The kernels' source text, embedded at build time by embed.py. */
#ifndef KERNELS_SOURCES_H
#define KERNELS_SOURCES_H

extern const char kernel_buffers[];
extern const char kernel_census[];
extern const char kernel_chart[];
extern const char kernel_count[];
extern const char kernel_enlist_lanes[];
extern const char kernel_enlist_vector[];
extern const char kernel_fill[];
extern const char kernel_filter_exact[];
extern const char kernel_filter_halves[];
extern const char kernel_match[];
extern const char kernel_merge_lanes[];
extern const char kernel_merge_vector[];
extern const char kernel_narrow[];
extern const char kernel_pack_halves[];
extern const char kernel_pairs[];
extern const char kernel_route[];
extern const char kernel_sort[];
extern const char kernel_summon[];
extern const char kernel_walk_lanes[];
extern const char kernel_walk_vector[];

#endif
