/* The kernels' source text, embedded at build time by embed.py. */
#ifndef KERNELS_SOURCES_H
#define KERNELS_SOURCES_H

extern const char kernel_bucket[];
extern const char kernel_select_tree[];
extern const char kernel_histogram[];
extern const char kernel_range_count[];
extern const char kernel_collect_warp[];
extern const char kernel_collect_simd[];
extern const char kernel_range_list[];
extern const char kernel_filter_exact[];
extern const char kernel_filter_f16[];
extern const char kernel_match[];
extern const char kernel_refine_warp[];
extern const char kernel_refine_simd[];
extern const char kernel_select_narrow[];
extern const char kernel_pack_f16[];
extern const char kernel_pair_count[];
extern const char kernel_query_sort[];
extern const char kernel_sort[];
extern const char kernel_chunk_route[];
extern const char kernel_traverse_warp[];
extern const char kernel_traverse_simd[];

#endif
