/* What libknnd.so.1 has promised. It compiles only if knnd.h still agrees. */
#include <knnd.h>

#define SAME(found, promised) _Static_assert((found) == (promised), #found)
#define MEMBER(type, member, offset, size) \
    SAME(offsetof(type, member), offset);  \
    SAME(sizeof(((type *)0)->member), size)

SAME(KNND_UNTRUSTED, -3);
SAME(KNND_PENDING, -2);
SAME(KNND_CONNECTION, -1);
SAME(KNND_OK, 0);
SAME(KNND_PROTOCOL, 1);
SAME(KNND_INVALID, 2);
SAME(KNND_NOT_FOUND, 3);
SAME(KNND_STALE, 4);
SAME(KNND_LIMIT, 5);
SAME(KNND_NO_MEMORY, 6);
SAME(KNND_UNSUPPORTED, 7);
SAME(KNND_DEADLINE, 8);
SAME(KNND_CANCELLED, 9);
SAME(KNND_DEVICE, 10);
SAME(KNND_BUSY, 11);
SAME(KNND_DENIED, 12);
SAME(KNND_STORAGE, 13);
SAME(KNND_F32, 1);
SAME(KNND_F64, 2);
SAME(KNND_I64, 3);
SAME(KNND_TOKENS, 4);
SAME(KNND_TEXT, 5);
SAME(KNND_EUCLIDEAN, 0);
SAME(KNND_MANHATTAN, 1);
SAME(KNND_CHEBYSHEV, 2);
SAME(KNND_COSINE, 3);
SAME(KNND_SPHERE, 4);
SAME(KNND_MATCH, 5);
SAME(KNND_DOT, 6);
SAME(KNND_RESIDENT, 0);
SAME(KNND_REPLICATED, 1);
SAME(KNND_SPLIT, 2);
SAME(KNND_STREAMED, 3);
SAME(KNND_DEFAULT_UNIT, 0);
SAME(KNND_DEGREES, 1);
SAME(KNND_ARCMINUTES, 2);
SAME(KNND_ARCSECONDS, 3);
SAME(KNND_KILOMETRES, 4);
SAME(KNND_METRES, 5);
SAME(KNND_WITH_IDS, 1);
SAME(KNND_WITH_DISTANCES, 2);
SAME(KNND_WITH_KEYS, 3);

SAME(sizeof(knnd_status), sizeof(int));
SAME(sizeof(knnd_dtype), sizeof(int));
SAME(sizeof(knnd_metric), sizeof(int));
SAME(sizeof(knnd_placement), sizeof(int));
SAME(sizeof(knnd_unit), sizeof(int));
SAME(sizeof(knnd_detail), sizeof(int));

SAME(sizeof(knnd_item), 24);
MEMBER(knnd_item, low, 0, 8);
MEMBER(knnd_item, high, 8, 8);
MEMBER(knnd_item, column, 16, 4);
MEMBER(knnd_item, weight, 20, 4);

#ifdef __LP64__
MEMBER(knnd_lists, first_row, 0, 8);
MEMBER(knnd_lists, rows, 8, 8);
MEMBER(knnd_lists, counts, 16, 8);
MEMBER(knnd_lists, continued, 24, 1);
MEMBER(knnd_lists, total, 32, 8);
MEMBER(knnd_lists, ids, 40, 8);
MEMBER(knnd_lists, distances, 48, 8);
MEMBER(knnd_lists, keys, 56, 8);
#endif

typedef void knnd_callback(knnd_call *call, void *context);
typedef bool knnd_receiver(const knnd_lists *piece, void *context);

const char *knnd_version(void);
const char *knnd_status_text(knnd_status status);
const char *knnd_dtype_name(knnd_dtype dtype);
const char *knnd_metric_name(knnd_metric metric);
const char *knnd_placement_name(knnd_placement placement);
knnd_client *knnd_client_new(void);
void knnd_client_free(knnd_client *client);
void knnd_set_timeout(knnd_client *client, double seconds);
void knnd_set_retry_time(knnd_client *client, double seconds);
knnd_status knnd_connect(knnd_client *client, const char *address);
knnd_status knnd_connect_with(knnd_client *client, const char *address, knnd_options *options);
const char *knnd_error(const knnd_client *client);
const char *knnd_server_version(const knnd_client *client);
const char *knnd_server_device(const knnd_client *client);
bool knnd_server_gpu(const knnd_client *client);
bool knnd_server_admin(const knnd_client *client);
uint32_t knnd_server_max_k(const knnd_client *client);
knnd_options *knnd_options_new(void);
void knnd_options_free(knnd_options *options);
knnd_status knnd_options_set_token(knnd_options *options, const char *token);
knnd_status knnd_options_set_token_file(knnd_options *options, const char *path);
knnd_status knnd_options_set_tls(knnd_options *options, const char *authorities);
knnd_status knnd_options_set_no_tls(knnd_options *options);
knnd_status knnd_options_set_shared_memory(knnd_options *options, bool allowed);
knnd_status knnd_options_set_tls_certificate(knnd_options *options, const char *certificate,
                                             const char *key);
knnd_status knnd_options_set_tls_name(knnd_options *options, const char *name);
knnd_status knnd_call_status(const knnd_call *call);
knnd_status knnd_call_wait(knnd_call *call);
void knnd_call_notify(knnd_call *call, knnd_callback *callback, void *context);
const char *knnd_call_error(const knnd_call *call);
bool knnd_call_may_retry(const knnd_call *call);
uint64_t knnd_call_generation(const knnd_call *call);
const knnd_report *knnd_call_report(const knnd_call *call);
void knnd_call_free(knnd_call *call);
int knnd_poll_fd(const knnd_client *client);
short knnd_poll_events(const knnd_client *client);
int knnd_poll_timeout(const knnd_client *client);
uint64_t knnd_poll_serial(const knnd_client *client);
knnd_status knnd_process(knnd_client *client);
knnd_query *knnd_query_new(const char *index);
void knnd_query_free(knnd_query *query);
void knnd_query_set_k(knnd_query *query, uint32_t k);
void knnd_query_set_radius(knnd_query *query, double radius);
void knnd_query_set_radii(knnd_query *query, const double *radii);
void knnd_query_set_edges(knnd_query *query, const double *edges, uint32_t bins);
void knnd_query_set_points(knnd_query *query, knnd_dtype dtype, const void *points, size_t rows,
                           uint32_t dimensions);
void knnd_query_set_own_rows(knnd_query *query, uint64_t first_row, size_t rows);
void knnd_query_set_first_row(knnd_query *query, uint64_t first_row);
void knnd_query_set_max_distance(knnd_query *query, double distance);
void knnd_query_set_unit(knnd_query *query, knnd_unit unit);
void knnd_query_set_row_numbers(knnd_query *query, bool row_numbers);
void knnd_query_set_skip_invalid(knnd_query *query, bool skip);
void knnd_query_set_generation(knnd_query *query, uint64_t generation);
void knnd_query_set_output(knnd_query *query, int64_t *ids, knnd_dtype dtype, void *distances,
                           uint32_t *counts);
void knnd_query_set_keys_output(knnd_query *query, void *keys);
void knnd_query_set_kth_output(knnd_query *query, knnd_dtype dtype, void *distances);
void knnd_query_set_pairs_output(knnd_query *query, uint64_t *counts, uint64_t *below,
                                 uint64_t *above);
void knnd_query_set_list_output(knnd_query *query, knnd_detail detail, knnd_dtype dtype,
                                knnd_receiver *receiver, void *context);
void knnd_query_set_items(knnd_query *query, const knnd_item *items, const uint64_t *offsets,
                          size_t rows);
void knnd_query_set_text(knnd_query *query, knnd_dtype dtype, const char *text,
                         const uint64_t *offsets, size_t rows);
void knnd_query_set_candidates(knnd_query *query, uint32_t candidates);
void knnd_query_set_match_output(knnd_query *query, int64_t *ids, uint32_t *scores,
                                 uint32_t *counts);
void knnd_query_set_edits_output(knnd_query *query, uint32_t *distances, bool *exact);
knnd_status knnd_search(knnd_client *client, const knnd_query *query);
knnd_call *knnd_start_search(knnd_client *client, const knnd_query *query);
knnd_histogram *knnd_histogram_new(const char *index);
void knnd_histogram_free(knnd_histogram *histogram);
void knnd_histogram_add_column(knnd_histogram *histogram, uint32_t column, const double *edges,
                               uint32_t bins, uint64_t *counts, uint64_t *below, uint64_t *above);
void knnd_histogram_add_where(knnd_histogram *histogram, uint32_t column, double low, double high);
void knnd_histogram_set_generation(knnd_histogram *histogram, uint64_t generation);
void knnd_even_edges(double low, double high, uint32_t bins, double *edges);
knnd_status knnd_fill_histogram(knnd_client *client, const knnd_histogram *histogram);
knnd_call *knnd_start_fill_histogram(knnd_client *client, const knnd_histogram *histogram);
knnd_status knnd_load(knnd_client *client, const char *name, knnd_dtype dtype, const void *points,
                      size_t rows, uint32_t dimensions);
knnd_upload *knnd_upload_new(knnd_client *client, const char *name, knnd_dtype dtype,
                             uint32_t dimensions);
void knnd_upload_free(knnd_upload *upload);
knnd_status knnd_upload_set_columns(knnd_upload *upload, const char *const *names);
void knnd_upload_set_metric(knnd_upload *upload, knnd_metric metric);
void knnd_upload_set_gram(knnd_upload *upload, uint32_t gram);
void knnd_upload_set_ignore_case(knnd_upload *upload, bool ignore);
void knnd_upload_set_tree(knnd_upload *upload, bool tree);
knnd_status knnd_upload_set_coordinate_unit(knnd_upload *upload, const char *unit);
knnd_status knnd_upload_set_box(knnd_upload *upload, const double *periods);
void knnd_upload_set_labelled(knnd_upload *upload, bool labelled);
void knnd_upload_set_skip_invalid(knnd_upload *upload, bool skip);
knnd_status knnd_upload_set_temporary(knnd_upload *upload, bool temporary);
void knnd_upload_set_expected_rows(knnd_upload *upload, uint64_t rows);
knnd_status knnd_append(knnd_upload *upload, const void *points, const int64_t *labels,
                        size_t rows);
knnd_call *knnd_start_append(knnd_upload *upload, const void *points, const int64_t *labels,
                             size_t rows);
knnd_status knnd_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                 const int64_t *values, const uint64_t *offsets,
                                 const int64_t *labels, size_t rows);
knnd_call *knnd_start_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                      const int64_t *values, const uint64_t *offsets,
                                      const int64_t *labels, size_t rows);
knnd_status knnd_append_text(knnd_upload *upload, const char *text, const uint64_t *offsets,
                             const int64_t *labels, size_t rows);
knnd_call *knnd_start_append_text(knnd_upload *upload, const char *text, const uint64_t *offsets,
                                  const int64_t *labels, size_t rows);
knnd_status knnd_commit(knnd_upload *upload, knnd_report **report);
knnd_call *knnd_start_commit(knnd_upload *upload);
knnd_status knnd_info(knnd_client *client, const char *name, knnd_report **report);
knnd_status knnd_list(knnd_client *client, knnd_report **report);
knnd_status knnd_stats(knnd_client *client, knnd_report **report);
knnd_status knnd_drop(knnd_client *client, const char *name);
knnd_call *knnd_start_info(knnd_client *client, const char *name);
knnd_call *knnd_start_list(knnd_client *client);
knnd_call *knnd_start_stats(knnd_client *client);
knnd_call *knnd_start_drop(knnd_client *client, const char *name);
void knnd_report_free(knnd_report *report);
const knnd_index *knnd_report_index(const knnd_report *report, size_t nth);
const char *knnd_report_counter(const knnd_report *report, size_t nth, uint64_t *value);
const char *knnd_index_name(const knnd_index *index);
uint64_t knnd_index_generation(const knnd_index *index);
knnd_dtype knnd_index_dtype(const knnd_index *index);
knnd_metric knnd_index_metric(const knnd_index *index);
const double *knnd_index_box(const knnd_index *index);
bool knnd_index_labelled(const knnd_index *index);
bool knnd_index_temporary(const knnd_index *index);
uint32_t knnd_index_dimensions(const knnd_index *index);
uint64_t knnd_index_points(const knnd_index *index);
uint64_t knnd_index_rows(const knnd_index *index);
uint64_t knnd_index_device_bytes(const knnd_index *index);
knnd_placement knnd_index_placement(const knnd_index *index);
uint32_t knnd_index_devices(const knnd_index *index);
uint32_t knnd_index_chunks(const knnd_index *index);
bool knnd_index_flat(const knnd_index *index);
const char *knnd_index_column(const knnd_index *index, size_t nth);
uint32_t knnd_index_gram(const knnd_index *index);
uint64_t knnd_index_keywords(const knnd_index *index);
bool knnd_index_ignores_case(const knnd_index *index);
const char *knnd_index_coordinate_unit(const knnd_index *index);
const double *knnd_index_lowest(const knnd_index *index);
const double *knnd_index_highest(const knnd_index *index);
