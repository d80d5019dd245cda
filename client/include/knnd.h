/* libknnd: the C client of knnd, the exact nearest-neighbour server.
 *
 * Searches, histograms, appends, commits and the managing operations each have a blocking form, and
 * a knnd_start_ form that returns a call at once. Any number of calls may be under way on one
 * client.
 *
 * Threads. A client, with its calls and uploads, is for one thread at a time. Different clients
 * share nothing but their options. The library starts no thread, touches no signal handler, and
 * never prints or exits.
 *
 * Memory. Strings are copied. Arrays are borrowed until their call is done or freed. Every _new
 * and _start function returns NULL if memory is short, and every _free function ignores NULL. */
#ifndef KNND_H
#define KNND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KNND_API __attribute__((visibility("default")))

typedef struct knnd_client knnd_client;       /* a connection */
typedef struct knnd_options knnd_options;     /* a token, and other settings to connect with */
typedef struct knnd_call knnd_call;           /* an operation under way, or its outcome */
typedef struct knnd_query knnd_query;         /* a search's question, input and output */
typedef struct knnd_histogram knnd_histogram; /* columns to count, and room for the counts */
typedef struct knnd_upload knnd_upload;       /* an index on its way to the server */
typedef struct knnd_report knnd_report; /* descriptions of indexes, or the server's counters */
typedef struct knnd_index knnd_index;   /* one such description */

/* Positive values are the protocol's error codes, and a later server may send new ones. */
typedef enum {
    KNND_UNTRUSTED = -3,  /* the server did not prove who it is */
    KNND_PENDING = -2,    /* the call is not done yet */
    KNND_CONNECTION = -1, /* there is no connection to the server */
    KNND_OK = 0,
    KNND_PROTOCOL = 1,    /* the two ends do not understand each other */
    KNND_INVALID = 2,     /* an argument or a coordinate is wrong */
    KNND_NOT_FOUND = 3,   /* there is no such index or upload */
    KNND_STALE = 4,       /* the index was replaced */
    KNND_LIMIT = 5,       /* beyond a limit */
    KNND_NO_MEMORY = 6,   /* out of memory */
    KNND_UNSUPPORTED = 7, /* the server or its device cannot do that */
    KNND_DEADLINE = 8,    /* timed out */
    KNND_CANCELLED = 9,   /* cancelled */
    KNND_DEVICE = 10,     /* the server's device failed */
    KNND_BUSY = 11,       /* the server is busy */
    KNND_DENIED = 12,     /* permission denied */
    KNND_STORAGE = 13,    /* the server's storage failed */
} knnd_status;

/* A later server may report new ones. */
typedef enum {
    KNND_F32 = 1, /* float */
    KNND_F64 = 2, /* double */
    /* The rows of a match index. */
    KNND_I64 = 3,    /* int64_t: keywords, each a column and a value */
    KNND_TOKENS = 4, /* UTF-8, whose tokens are parted by ASCII white space */
    KNND_TEXT = 5,   /* up to 4,096 bytes of UTF-8, compared by n-grams and then by edit distance */
} knnd_dtype;

/* A later server may report new ones. */
typedef enum {
    KNND_EUCLIDEAN = 0,
    KNND_MANHATTAN = 1,
    KNND_CHEBYSHEV = 2,
    KNND_COSINE = 3,
    KNND_SPHERE = 4, /* of (longitude, latitude) in degrees; such an index is always float64 */
    KNND_MATCH = 5,  /* no distance, but a score for what a row shares with a query */
    KNND_DOT = 6,    /* minus the inner product, so distances, radii and edges may be negative */
} knnd_metric;

/* Where a server keeps an index. No answer depends on it, and a later server may report new ones.
 */
typedef enum {
    KNND_RESIDENT = 0,   /* on one device */
    KNND_REPLICATED = 1, /* all of it on each of several */
    KNND_SPLIT = 2,      /* a part on each of several */
    KNND_STREAMED = 3,   /* on the host, from where chunks are copied as queries need them */
} knnd_placement;

/* The unit of distances on a sphere. */
typedef enum {
    KNND_DEFAULT_UNIT = 0, /* degrees; and the only unit of any other metric */
    KNND_DEGREES = 1,
    KNND_ARCMINUTES = 2,
    KNND_ARCSECONDS = 3,
    KNND_KILOMETRES = 4, /* on the Earth, with a radius of 6,371.0088 km */
    KNND_METRES = 5,
} knnd_unit;

/* All return static strings. */
KNND_API const char *knnd_version(void);
KNND_API const char *knnd_status_text(knnd_status status);
KNND_API const char *knnd_dtype_name(knnd_dtype dtype);
KNND_API const char *knnd_metric_name(knnd_metric metric);
KNND_API const char *knnd_placement_name(knnd_placement placement);

/* ---- Clients ---- */

KNND_API knnd_client *knnd_client_new(void);

/* Free its uploads first. Calls under way end with KNND_CANCELLED, without their callbacks, and
 * are still to be freed. */
KNND_API void knnd_client_free(knnd_client *client);

/* Calls started from now on fail with KNND_DEADLINE unless they are done in this time, and the
 * server drops their work. The connection stays usable. 0, the default, is no limit. */
KNND_API void knnd_set_timeout(knnd_client *client, double seconds);

/* Calls started from now on keep trying for this long, within their time-out, once they lose the
 * connection or find the server busy; progress starts the time afresh. The default is 8 s, and 0
 * fails them at once. Either way, the next call reopens a connection that was lost.
 *
 * A search goes on where it stopped, on the same generation. A drop or commit that may have taken
 * effect is never repeated, and an upload ends with its connection. */
KNND_API void knnd_set_retry_time(knnd_client *client, double seconds);

/* Connects to HOST:PORT or unix:PATH, in place of any earlier server. NULL means $KNND_SERVER, or
 * else 127.0.0.1:7411. The options are those of $KNND_TOKEN_FILE, $KNND_TLS_CA and the related
 * variables.
 *
 * Always blocks: for the name lookup, and then for the time-out, or 10 s without one. It fails
 * at once where nothing listens, and otherwise tries again for the retry time. After a failure the
 * client has no server. */
KNND_API knnd_status knnd_connect(knnd_client *client, const char *address);

/* As knnd_connect(), but with these options, or for NULL none, whatever the environment has. */
KNND_API knnd_status knnd_connect_with(knnd_client *client, const char *address,
                                       knnd_options *options);

/* Why the last blocking function, or knnd_process(), failed. Valid until the next one. */
KNND_API const char *knnd_error(const knnd_client *client);

/* What the server said of itself on the latest connection. The client owns the strings. */
KNND_API const char *knnd_server_version(const knnd_client *client);
KNND_API const char *knnd_server_device(const knnd_client *client);
KNND_API bool knnd_server_gpu(const knnd_client *client);
KNND_API bool knnd_server_admin(const knnd_client *client); /* whether it may load and drop */
KNND_API uint32_t knnd_server_max_k(const knnd_client *client);

/* ---- Options ----
 *
 * Any number of clients, on any threads, may share options. Each holds on to them, so you can free
 * them once you have connected; the last to let go wipes the token.
 *
 * A setter reads its files at once, and fails while any client holds the options. After a failure,
 * so does every knnd_connect_with() of them, and says why; there is no need to check each setter.
 */

KNND_API knnd_options *knnd_options_new(void);
KNND_API void knnd_options_free(knnd_options *options);

/* Up to 1,024 bytes of printable ASCII, without spaces. With a token, the client speaks TLS to any
 * address beyond loopback, and by default trusts the system's authorities. */
KNND_API knnd_status knnd_options_set_token(knnd_options *options, const char *token);

/* The first line that is neither blank nor a # comment. */
KNND_API knnd_status knnd_options_set_token_file(knnd_options *options, const char *path);

/* Speak TLS, and trust the authorities in that PEM file, or with NULL the system's. Each call adds
 * to them. The server must prove the address's host name or IP address before it gets the token. */
KNND_API knnd_status knnd_options_set_tls(knnd_options *options, const char *authorities);

/* Never speak TLS, even if a token then leaves the host in the clear. It conflicts with the other
 * options for TLS. */
KNND_API knnd_status knnd_options_set_no_tls(knnd_options *options);

/* With TLS: PEM files, for a server that asks who the client is. NULL is a key in the first. */
KNND_API knnd_status knnd_options_set_tls_certificate(knnd_options *options,
                                                      const char *certificate, const char *key);

/* With TLS: the name or IP address for the server to prove, in place of the address's host. */
KNND_API knnd_status knnd_options_set_tls_name(knnd_options *options, const char *name);

/* Whether large arrays may go through memory that is shared with a server on the same host, as they
 * do by default. No answer depends on it. */
KNND_API knnd_status knnd_options_set_shared_memory(knnd_options *options, bool allowed);

/* ---- Calls ----
 *
 * Calls that are under way together may take effect in any order, except those of one upload. Each
 * of these functions takes NULL as a call that failed with KNND_NO_MEMORY, but has no callback. */

/* KNND_PENDING until it is done. */
KNND_API knnd_status knnd_call_status(const knnd_call *call);

/* Blocks until it is done, and meanwhile advances the client's other calls too. */
KNND_API knnd_status knnd_call_wait(knnd_call *call);

/* The callback runs once, on success or failure, even if the call is already done; and only inside
 * knnd_process() or a blocking function. It may start and free calls, but not free the client. */
typedef void knnd_callback(knnd_call *call, void *context);
KNND_API void knnd_call_notify(knnd_call *call, knnd_callback *callback, void *context);

/* Of a failed call: what went wrong, and whether the same call may succeed later. That is false
 * for a drop or commit that may have taken effect. */
KNND_API const char *knnd_call_error(const knnd_call *call);
KNND_API bool knnd_call_may_retry(const knnd_call *call);

/* Of a successful search or histogram: the one generation of the index that answered all of it. */
KNND_API uint64_t knnd_call_generation(const knnd_call *call);

/* Of a successful info, list, stats or commit. The call owns it. */
KNND_API const knnd_report *knnd_call_report(const knnd_call *call);

/* Cancels the call if it is under way: its callback will not run, and its arrays are yours again.
 * A commit or drop that is cancelled, or times out, may still have taken effect. */
KNND_API void knnd_call_free(knnd_call *call);

/* ---- Your own poll loop ----
 *
 * Before each wait, ask for all three: the descriptor (-1 without a connection), the events of
 * <poll.h> to wait for, level-triggered, and the most milliseconds to wait (-1 for no limit). */

KNND_API int knnd_poll_fd(const knnd_client *client);
KNND_API short knnd_poll_events(const knnd_client *client);
KNND_API int knnd_poll_timeout(const knnd_client *client);

/* Changes whenever the descriptor is a new socket, which may have the old one's number. For epoll
 * and its like, which must then be told of it again. */
KNND_API uint64_t knnd_poll_serial(const knnd_client *client);

/* Does what can be done without blocking, then runs callbacks. Returns KNND_OK if there is a
 * connection, or else KNND_CONNECTION; calls may still be waiting for a new one. To reconnect, this
 * and the knnd_start_ functions look up the host again, which blocks unless it is an IP address. */
KNND_API knnd_status knnd_process(knnd_client *client);

/* ---- Searching ----
 *
 * A query needs a question, the points to ask it about, and an output. Setting any of the three
 * again replaces it. */

KNND_API knnd_query *knnd_query_new(const char *index);
KNND_API void knnd_query_free(knnd_query *query);

/* The questions: the k nearest points; all within a radius, inclusive; the same with a radius for
 * each row; and how many pairs of a row and a point are at a distance in each bin, [low, high),
 * between `bins` + 1 ascending edges. */
KNND_API void knnd_query_set_k(knnd_query *query, uint32_t k);
KNND_API void knnd_query_set_radius(knnd_query *query, double radius);
KNND_API void knnd_query_set_radii(knnd_query *query, const double *radii);
KNND_API void knnd_query_set_edges(knnd_query *query, const double *edges, uint32_t bins);

/* Any number of rows, of either dtype; the server converts them to the index's. */
KNND_API void knnd_query_set_points(knnd_query *query, knnd_dtype dtype, const void *points,
                                    size_t rows, uint32_t dimensions);

/* A self-join: the index's own rows are the queries, and each leaves out its own id. */
KNND_API void knnd_query_set_own_rows(knnd_query *query, uint64_t first_row, size_t rows);

/* For points that are part of a larger table: their first row's number, in errors and lists. */
KNND_API void knnd_query_set_first_row(knnd_query *query, uint64_t first_row);

/* Only with k: leaves out neighbours beyond this distance. The default is infinity. */
KNND_API void knnd_query_set_max_distance(knnd_query *query, double distance);

/* The unit of every distance in the question and in its answers. */
KNND_API void knnd_query_set_unit(knnd_query *query, knnd_unit unit);

/* Ids are an index's labels if it has any, unless this asks for its row numbers. */
KNND_API void knnd_query_set_row_numbers(knnd_query *query, bool row_numbers);

/* A row with an invalid coordinate, or a radius of its own that is NaN, does not fail the search.
 * It has no neighbours and is in no pair. Not for a match index. */
KNND_API void knnd_query_set_skip_invalid(knnd_query *query, bool skip);

/* Fail with KNND_STALE unless this generation answers. 0, the default, accepts any one. */
KNND_API void knnd_query_set_generation(knnd_query *query, uint64_t generation);

/* The outputs. The server sends only what they have room for, and after a failure their contents
 * are unspecified. `dtype` is that of their distances: KNND_F64 holds those of any index, and
 * KNND_F32 rounds those of a float64 one. */

/* Any array may be NULL. `counts` has one for each row. `ids` and `distances`, which are only for
 * k, are rows x k, nearest first, with short rows padded by -1 and infinity. */
KNND_API void knnd_query_set_output(knnd_query *query, int64_t *ids, knnd_dtype dtype,
                                    void *distances, uint32_t *counts);

/* After knnd_query_set_output(), adds the keys that decide the order, shaped and typed like
 * `distances`. Those of a float64 index need KNND_F64. */
KNND_API void knnd_query_set_keys_output(knnd_query *query, void *keys);

/* For k: each row's distance to its k-th neighbour, or infinity if it has fewer. */
KNND_API void knnd_query_set_kth_output(knnd_query *query, knnd_dtype dtype, void *distances);

/* For edges: a count for each bin, of the pairs below the first edge, and of those at or above the
 * last. Any may be NULL. */
KNND_API void knnd_query_set_pairs_output(knnd_query *query, uint64_t *counts, uint64_t *below,
                                          uint64_t *above);

/* The neighbours of a run of rows. Later versions may add members at the end. */
typedef struct {
    uint64_t first_row;
    size_t rows;            /* at least 1 */
    const uint32_t *counts; /* how many neighbours each has here */
    bool continued;         /* the last has more, with which the next piece starts */
    size_t total;           /* of the counts, and so the length of the arrays below */
    const int64_t *ids;     /* those of each row in turn, nearest first */
    const void *distances;  /* NULL unless asked for */
    const void *keys;       /* likewise */
} knnd_lists;

/* What a list holds. Each level includes those before it. */
typedef enum {
    KNND_WITH_IDS = 1,
    KNND_WITH_DISTANCES = 2,
    KNND_WITH_KEYS = 3,
} knnd_detail;

/* Borrows the piece until it returns; false ends the call with KNND_CANCELLED. It runs inside
 * knnd_process() or a blocking function, and must not use that client, its calls or its uploads. */
typedef bool knnd_receiver(const knnd_lists *piece, void *context);

/* For a radius, radii or k: every row's list, in order, in pieces of bounded size. */
KNND_API void knnd_query_set_list_output(knnd_query *query, knnd_detail detail, knnd_dtype dtype,
                                         knnd_receiver *receiver, void *context);

/* A match index takes only k, one of these two in place of points, and the output below. Row i is
 * from offsets[i] up to offsets[i + 1], so there are `rows` + 1 of those. */

/* A row that has a keyword in the column, from `low` to `high` inclusive, scores the weight. */
typedef struct {
    int64_t low, high;
    uint32_t column; /* from 0 */
    uint32_t weight; /* 1 to 65,536 */
} knnd_item;

KNND_API void knnd_query_set_items(knnd_query *query, const knnd_item *items,
                                   const uint64_t *offsets, size_t rows);

/* `dtype` is the index's: KNND_TOKENS or KNND_TEXT. No NUL ends a row. */
KNND_API void knnd_query_set_text(knnd_query *query, knnd_dtype dtype, const char *text,
                                  const uint64_t *offsets, size_t rows);

/* Only for KNND_TEXT: how many rows with the highest scores are ranked again, by edit distance. 0,
 * the default, is 8 k and at least 128. */
KNND_API void knnd_query_set_candidates(knnd_query *query, uint32_t candidates);

/* Any array may be NULL. `counts` has one for each row. The others are rows x k, best first, with
 * short rows padded by -1 and 0. */
KNND_API void knnd_query_set_match_output(knnd_query *query, int64_t *ids, uint32_t *scores,
                                          uint32_t *counts);

/* After knnd_query_set_match_output(), for KNND_TEXT, adds each match's edit distance, and whether
 * a scan of all rows is sure to give it that rank. Either may be NULL. They are padded by
 * UINT32_MAX and false. */
KNND_API void knnd_query_set_edits_output(knnd_query *query, uint32_t *distances, bool *exact);

/* The query is copied, so it can be changed or freed at once. */
KNND_API knnd_status knnd_search(knnd_client *client, const knnd_query *query);
KNND_API knnd_call *knnd_start_search(knnd_client *client, const knnd_query *query);

/* ---- Histograms of columns ----
 *
 * They count an index's points by their values, for any number of columns in one pass. Columns are
 * numbered from 0. Every edge and bound is rounded to the index's dtype, and may be infinite. If
 * one of the _add functions fails, the call does, and says why. */

KNND_API knnd_histogram *knnd_histogram_new(const char *index);
KNND_API void knnd_histogram_free(knnd_histogram *histogram);

/* Bins, each [low, high), between `bins` + 1 ascending edges. It gets a count for each, of the
 * points below the first edge, and of those at or above the last. Any of the three may be NULL. */
KNND_API void knnd_histogram_add_column(knnd_histogram *histogram, uint32_t column,
                                        const double *edges, uint32_t bins, uint64_t *counts,
                                        uint64_t *below, uint64_t *above);

/* Counts only the points whose value in this column is in [low, high). */
KNND_API void knnd_histogram_add_where(knnd_histogram *histogram, uint32_t column, double low,
                                       double high);

/* As knnd_query_set_generation(). */
KNND_API void knnd_histogram_set_generation(knnd_histogram *histogram, uint64_t generation);

/* Writes the `bins` + 1 edges of even bins. Short decimals count as written, so ten
 * bins from 0.1 to 1.1 have an edge at 0.3, and not next to it. */
KNND_API void knnd_even_edges(double low, double high, uint32_t bins, double *edges);

/* The histogram is copied, so it can be changed or freed at once. Its arrays stay borrowed. */
KNND_API knnd_status knnd_fill_histogram(knnd_client *client, const knnd_histogram *histogram);
KNND_API knnd_call *knnd_start_fill_histogram(knnd_client *client, const knnd_histogram *histogram);

/* ---- Loading ---- */

/* Makes a Euclidean index of the points, or of KNND_I64 a match index. It replaces any of that name
 * in one step. */
KNND_API knnd_status knnd_load(knnd_client *client, const char *name, knnd_dtype dtype,
                               const void *points, size_t rows, uint32_t dimensions);

/* Loads an index in parts: set options, append any number of times, then commit. An option set
 * after the first append fails the next call. A commit publishes the rows of every append, or else
 * fails. Freeing an upload before its commit abandons it. Tokens and text have 1 dimension. */
KNND_API knnd_upload *knnd_upload_new(knnd_client *client, const char *name, knnd_dtype dtype,
                                      uint32_t dimensions);
KNND_API void knnd_upload_free(knnd_upload *upload);

/* A name for each dimension. They are copied, which can fail with KNND_NO_MEMORY. */
KNND_API knnd_status knnd_upload_set_columns(knnd_upload *upload, const char *const *names);

/* The default is KNND_EUCLIDEAN, or for the dtypes of a match index KNND_MATCH. */
KNND_API void knnd_upload_set_metric(knnd_upload *upload, knnd_metric metric);

/* For KNND_TEXT: 2 to 8 characters in an n-gram. The default is 2. */
KNND_API void knnd_upload_set_gram(knnd_upload *upload, uint32_t gram);

/* For KNND_TOKENS and KNND_TEXT: the server folds the case of the rows, and later of queries. */
KNND_API void knnd_upload_set_ignore_case(knnd_upload *upload, bool ignore);

/* Builds a tree even of points that would be scanned, which is faster if queries lie almost on
 * points, as in finding duplicates. No answer depends on it. Not for KNND_DOT or KNND_MATCH. */
KNND_API void knnd_upload_set_tree(knnd_upload *upload, bool tree);

/* The unit of all columns, such as "km", or of each, such as "kg,km"; or NULL. The server only
 * keeps it, so that clients can convert their queries. Up to 63 bytes, which are copied; not for
 * KNND_SPHERE or KNND_MATCH. */
KNND_API knnd_status knnd_upload_set_coordinate_unit(knnd_upload *upload, const char *unit);

/* A period for each dimension, or infinity for one that does not wrap. They are copied too. */
KNND_API knnd_status knnd_upload_set_box(knnd_upload *upload, const double *periods);

/* Every append then has a label for each row, which searches return in place of its number. */
KNND_API void knnd_upload_set_labelled(knnd_upload *upload, bool labelled);

/* Leave out rows with NaN or a coordinate out of range. They still take an id. */
KNND_API void knnd_upload_set_skip_invalid(knnd_upload *upload, bool skip);

/* A temporary index is never stored, and only this client sees it, in place of any public index of
 * its name. It goes when the client is freed or given another server, or its process ends. If the
 * server loses it, as by a restart, its name gives KNND_NOT_FOUND until it is loaded or dropped.
 *
 * This blocks as knnd_connect() does, while it opens any connection that is missing: the client
 * holds a second one for all its temporary indexes. A failure fails the upload too. */
KNND_API knnd_status knnd_upload_set_temporary(knnd_upload *upload, bool temporary);

/* Lets the server refuse a set that is too large before it is sent. */
KNND_API void knnd_upload_set_expected_rows(knnd_upload *upload, uint64_t rows);

/* `labels` is NULL unless the upload is labelled. */
KNND_API knnd_status knnd_append(knnd_upload *upload, const void *points, const int64_t *labels,
                                 size_t rows);
KNND_API knnd_call *knnd_start_append(knnd_upload *upload, const void *points,
                                      const int64_t *labels, size_t rows);

/* For KNND_I64: rows with any number of values in a column. `offsets` is as for a query's items. */
KNND_API knnd_status knnd_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                          const int64_t *values, const uint64_t *offsets,
                                          const int64_t *labels, size_t rows);
KNND_API knnd_call *knnd_start_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                               const int64_t *values, const uint64_t *offsets,
                                               const int64_t *labels, size_t rows);

/* For KNND_TOKENS and KNND_TEXT. */
KNND_API knnd_status knnd_append_text(knnd_upload *upload, const char *text,
                                      const uint64_t *offsets, const int64_t *labels, size_t rows);
KNND_API knnd_call *knnd_start_append_text(knnd_upload *upload, const char *text,
                                           const uint64_t *offsets, const int64_t *labels,
                                           size_t rows);

/* Done once the index answers queries. An empty index never replaces one that has points or rows:
 * that fails with KNND_INVALID. */
KNND_API knnd_status knnd_commit(knnd_upload *upload, knnd_report **report);
KNND_API knnd_call *knnd_start_commit(knnd_upload *upload);

/* ---- Managing ----
 *
 * Wherever `report` is not NULL, it is set to a report for you to free, or on failure to NULL. */

KNND_API knnd_status knnd_info(knnd_client *client, const char *name, knnd_report **report);
KNND_API knnd_status knnd_list(knnd_client *client, knnd_report **report);
KNND_API knnd_status knnd_stats(knnd_client *client, knnd_report **report);
KNND_API knnd_status knnd_drop(knnd_client *client, const char *name);

KNND_API knnd_call *knnd_start_info(knnd_client *client, const char *name);
KNND_API knnd_call *knnd_start_list(knnd_client *client);
KNND_API knnd_call *knnd_start_stats(knnd_client *client);
KNND_API knnd_call *knnd_start_drop(knnd_client *client, const char *name);

/* ---- Reports ----
 *
 * What they return lives as long as the report. Past the end, there is NULL. */

KNND_API void knnd_report_free(knnd_report *report);
KNND_API const knnd_index *knnd_report_index(const knnd_report *report, size_t nth);

/* Returns the counter's name, and sets `value`. */
KNND_API const char *knnd_report_counter(const knnd_report *report, size_t nth, uint64_t *value);

KNND_API const char *knnd_index_name(const knnd_index *index);
KNND_API uint64_t knnd_index_generation(const knnd_index *index);
KNND_API knnd_dtype knnd_index_dtype(const knnd_index *index);
KNND_API knnd_metric knnd_index_metric(const knnd_index *index);
KNND_API const double *knnd_index_box(const knnd_index *index); /* NULL if it has none */
KNND_API bool knnd_index_labelled(const knnd_index *index);
KNND_API bool knnd_index_temporary(const knnd_index *index);
KNND_API uint32_t knnd_index_dimensions(const knnd_index *index);
KNND_API uint64_t knnd_index_points(const knnd_index *index);
KNND_API uint64_t knnd_index_rows(const knnd_index *index);         /* points and skipped rows */
KNND_API uint64_t knnd_index_device_bytes(const knnd_index *index); /* on all devices together */
KNND_API knnd_placement knnd_index_placement(const knnd_index *index);
KNND_API uint32_t knnd_index_devices(const knnd_index *index); /* how many search it */
KNND_API uint32_t knnd_index_chunks(const knnd_index *index);  /* 0 if it is whole */
KNND_API bool knnd_index_flat(const knnd_index *index);        /* scanned, with no tree */
KNND_API const char *knnd_index_column(const knnd_index *index, size_t nth); /* NULL if unnamed */
KNND_API uint32_t knnd_index_gram(const knnd_index *index);     /* 0 unless it is of text */
KNND_API uint64_t knnd_index_keywords(const knnd_index *index); /* of all rows of a match index */
KNND_API bool knnd_index_ignores_case(const knnd_index *index);
KNND_API const char *knnd_index_coordinate_unit(const knnd_index *index); /* NULL if it has none */

/* The least and the greatest value in each column. NULL without points, or for cosine, sphere or
 * match. */
KNND_API const double *knnd_index_lowest(const knnd_index *index);
KNND_API const double *knnd_index_highest(const knnd_index *index);

#ifdef __cplusplus
}
#endif

#endif
