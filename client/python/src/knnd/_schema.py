"""The messages of proto/knnd.proto that this client uses, as tables. A test holds them to it."""

from typing import NamedTuple


class Field(NamedTuple):
    number: int
    kind: str  # a scalar type of protobuf, "enum", or the name of a message
    repeated: bool = False


MESSAGES: dict[str, dict[str, Field]] = {
    "Request": {
        "id": Field(1, "uint64"),
        "timeout_ms": Field(2, "uint32"),
        "hello": Field(3, "Hello"),
        "upload_begin": Field(5, "UploadBegin"),
        "upload_piece": Field(6, "UploadPiece"),
        "upload_commit": Field(7, "UploadCommit"),
        "list": Field(8, "List"),
        "info": Field(9, "Info"),
        "drop": Field(10, "Drop"),
        "query": Field(11, "Query"),
        "stats": Field(12, "Stats"),
        "histogram": Field(13, "Histogram"),
        "match": Field(14, "Match"),
        "owner": Field(15, "bytes"),
        "keep_alive": Field(16, "KeepAlive"),
    },
    "Reply": {
        "id": Field(1, "uint64"),
        "more": Field(2, "bool"),
        "error": Field(3, "Error"),
        "done": Field(4, "Done"),
        "welcome": Field(5, "Welcome"),
        "index": Field(6, "Index"),
        "neighbours": Field(7, "Neighbours"),
        "statistics": Field(8, "Statistics"),
        "pairs": Field(9, "Pairs"),
        "tallies": Field(10, "Tallies"),
        "matches": Field(11, "Matches"),
    },
    "Hello": {
        "protocol": Field(1, "uint32"),
        "token": Field(2, "string"),
    },
    "Welcome": {
        "protocol": Field(1, "uint32"),
        "version": Field(2, "string"),
        "device": Field(3, "string"),
        "gpu": Field(4, "bool"),
        "max_frame": Field(5, "uint32"),
        "max_k": Field(6, "uint32"),
        "admin": Field(7, "bool"),
        "instance": Field(8, "fixed64"),
    },
    "KeepAlive": {},
    "Done": {},
    "Error": {
        "code": Field(1, "enum"),
        "message": Field(2, "string"),
        "retry": Field(3, "bool"),
    },
    "UploadBegin": {
        "name": Field(1, "string"),
        "dtype": Field(2, "enum"),
        "dimensions": Field(3, "uint32"),
        "metric": Field(4, "enum"),
        "columns": Field(5, "string", repeated=True),
        "skip_invalid": Field(6, "bool"),
        "expected_rows": Field(7, "uint64"),
        "box": Field(8, "double", repeated=True),
        "labelled": Field(9, "bool"),
        "gram": Field(10, "uint32"),
        "temporary": Field(11, "bool"),
        "ignore_case": Field(12, "bool"),
        "coordinate_unit": Field(13, "string"),
    },
    "UploadPiece": {
        "upload": Field(1, "uint64"),
        "coordinates": Field(2, "bytes"),
        "labels": Field(3, "bytes"),
        "lengths": Field(4, "bytes"),
        "columns": Field(5, "bytes"),
    },
    "UploadCommit": {
        "upload": Field(1, "uint64"),
    },
    "List": {},
    "Info": {
        "name": Field(1, "string"),
    },
    "Drop": {
        "name": Field(1, "string"),
    },
    "Index": {
        "name": Field(1, "string"),
        "generation": Field(2, "fixed64"),
        "dtype": Field(3, "enum"),
        "dimensions": Field(4, "uint32"),
        "metric": Field(5, "enum"),
        "columns": Field(6, "string", repeated=True),
        "points": Field(7, "uint64"),
        "rows": Field(8, "uint64"),
        "device_bytes": Field(9, "uint64"),
        "box": Field(10, "double", repeated=True),
        "labelled": Field(11, "bool"),
        "placement": Field(12, "enum"),
        "devices": Field(13, "uint32"),
        "chunks": Field(14, "uint32"),
        "lowest": Field(15, "double", repeated=True),
        "highest": Field(16, "double", repeated=True),
        "gram": Field(17, "uint32"),
        "keywords": Field(18, "uint64"),
        "temporary": Field(19, "bool"),
        "ignore_case": Field(20, "bool"),
        "coordinate_unit": Field(21, "string"),
    },
    "Query": {
        "name": Field(1, "string"),
        "generation": Field(2, "fixed64"),
        "k": Field(3, "uint32"),
        "max_distance": Field(4, "double"),
        "coordinates": Field(5, "bytes"),
        "own_rows": Field(6, "uint32"),
        "dtype": Field(7, "enum"),
        "dimensions": Field(8, "uint32"),
        "first_row": Field(9, "uint64"),
        "with_keys": Field(10, "bool"),
        "radius": Field(11, "double"),
        "radii": Field(12, "bytes"),
        "edges": Field(13, "bytes"),
        "unit": Field(14, "enum"),
        "detail": Field(15, "enum"),
        "row_numbers": Field(16, "bool"),
        "skip_invalid": Field(17, "bool"),
    },
    "Neighbours": {
        "generation": Field(1, "fixed64"),
        "dtype": Field(2, "enum"),
        "first_row": Field(3, "uint64"),
        "counts": Field(4, "bytes"),
        "ids": Field(5, "bytes"),
        "distances": Field(6, "bytes"),
        "keys": Field(7, "bytes"),
        "labels": Field(8, "bytes"),
        "continued": Field(9, "bool"),
        "streamed": Field(10, "bool"),
    },
    "Pairs": {
        "generation": Field(1, "fixed64"),
        "counts": Field(2, "bytes"),
        "below": Field(3, "uint64"),
        "above": Field(4, "uint64"),
        "streamed": Field(5, "bool"),
    },
    "Histogram": {
        "name": Field(1, "string"),
        "generation": Field(2, "fixed64"),
        "bins": Field(3, "Bins", repeated=True),
        "where": Field(4, "Range", repeated=True),
    },
    "Bins": {
        "column": Field(1, "uint32"),
        "edges": Field(2, "bytes"),
    },
    "Range": {
        "column": Field(1, "uint32"),
        "low": Field(2, "double"),
        "high": Field(3, "double"),
    },
    "Tallies": {
        "generation": Field(1, "fixed64"),
        "tallies": Field(2, "Tally", repeated=True),
    },
    "Tally": {
        "counts": Field(1, "bytes"),
        "below": Field(2, "uint64"),
        "above": Field(3, "uint64"),
    },
    "Match": {
        "name": Field(1, "string"),
        "generation": Field(2, "fixed64"),
        "k": Field(3, "uint32"),
        "dtype": Field(4, "enum"),
        "lengths": Field(5, "bytes"),
        "queries": Field(6, "bytes"),
        "first_row": Field(7, "uint64"),
        "row_numbers": Field(8, "bool"),
        "candidates": Field(9, "uint32"),
    },
    "Matches": {
        "generation": Field(1, "fixed64"),
        "first_row": Field(2, "uint64"),
        "counts": Field(3, "bytes"),
        "ids": Field(4, "bytes"),
        "labels": Field(5, "bytes"),
        "scores": Field(6, "bytes"),
        "distances": Field(7, "bytes"),
        "exact": Field(8, "bytes"),
    },
    "Stats": {},
    "Statistics": {
        "counters": Field(1, "Counter", repeated=True),
    },
    "Counter": {
        "name": Field(1, "string"),
        "value": Field(2, "uint64"),
    },
}

VERSION = 1
MAX_REPLY_BYTES = 16 << 20

# Enums, by the names that knn gives their values.
DTYPES = {"f32": 1, "f64": 2, "i64": 3, "tokens": 4, "text": 5}
PLACEMENTS = {"resident": 0, "replicated": 1, "split": 2, "streamed": 3}
METRICS = {"euclidean": 0, "manhattan": 1, "chebyshev": 2, "cosine": 3, "sphere": 4, "match": 5}
UNITS = {"deg": 1, "arcmin": 2, "arcsec": 3, "km": 4, "m": 5}
DETAILS = {"full": 0, "ids": 1, "counts": 2, "kth": 3}
