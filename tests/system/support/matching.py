"""Match indexes over the wire, and the plain scans that their answers must equal."""

from collections import Counter

import numpy as np

from wire import table

I64, TOKENS, TEXT, MATCH = 3, 4, 5, 5
ITEM = np.dtype([("low", "<i8"), ("high", "<i8"), ("column", "<u4"), ("weight", "<u4")])


def lengths(rows):
    return table([len(row) for row in rows], "u4").tobytes()


def encoded(lines):
    return [line.encode() if isinstance(line, str) else line for line in lines]


def piece_of(rows, kind):
    """Of an array, of lists of (column, value), or of lines."""
    if kind != I64:
        return {"coordinates": b"".join(encoded(rows)), "lengths": lengths(encoded(rows))}
    if isinstance(rows, np.ndarray):
        return {"coordinates": table(rows, "i8").tobytes()}
    keywords = [each for row in rows for each in row]
    return {
        "coordinates": table([value for _, value in keywords], "i8").tobytes(),
        "columns": table([column for column, _ in keywords], "u4").tobytes(),
        "lengths": lengths(rows),
    }


def load(client, name, rows, kind=I64, labels=None, **options):
    dimensions = rows.shape[1] if isinstance(rows, np.ndarray) else 1
    begin = {"name": name, "dtype": kind, "metric": MATCH, "dimensions": dimensions}
    upload = client.send(upload_begin=begin | {"labelled": labels is not None} | options)
    client.replies(upload)
    for first in range(0, len(rows), 10_000):
        piece = piece_of(rows[first : first + 10_000], kind)
        if labels is not None:
            piece["labels"] = table(labels[first : first + 10_000], "i8").tobytes()
        client.call(upload_piece={"upload": upload} | piece)
    return client.call(upload_commit={"upload": upload}).index


def start(client, name, queries, k, kind=I64, **options):
    """Each is a list of (low, high, column, weight), or a line."""
    if kind == I64:
        data = np.array([each for query in queries for each in query], ITEM).tobytes()
    else:
        queries = encoded(queries)
        data = b"".join(queries)
    asked = {"name": name, "k": k, "dtype": kind, "lengths": lengths(queries), "queries": data}
    return client.send(match=asked | options)


def answers(client, request):
    """For each query, its (id, score)s; or for text, its (id, score, distance, exact)s."""
    found, replies = [], client.replies(request)
    for piece in (reply.matches for reply in replies):
        assert piece.first_row == replies[0].matches.first_row + len(found)
        arrays = [np.frombuffer(piece.labels, "i8"), np.frombuffer(piece.ids, "u4")]
        arrays += [np.frombuffer(each, "u4") for each in (piece.scores, piece.distances)]
        arrays += [np.frombuffer(piece.exact, "?")]
        rows = zip(*(each.tolist() for each in arrays if len(each)), strict=True)
        found += [[next(rows) for _ in range(n)] for n in np.frombuffer(piece.counts, "u4")]
        assert next(rows, None) is None
    return found


def ask(client, *arguments, **options):
    return answers(client, start(client, *arguments, **options))


def best(scores, k):
    scores = np.asarray(scores, np.int64)
    ranked = np.argsort(-scores, kind="stable")[:k]
    return [(row, int(scores[row])) for row in ranked.tolist() if scores[row] > 0]


def scan(rows, queries, k):
    """For an array, or for lists of (column, value)."""
    if isinstance(rows, np.ndarray):
        rows_of, columns = np.indices(rows.shape).reshape(2, -1)
        values = rows.ravel()
    else:
        keywords = [(nth, *each) for nth, row in enumerate(rows) for each in row]
        rows_of, columns, values = np.array(keywords, np.int64).reshape(-1, 3).T
    found = []
    for query in queries:
        scores = np.zeros(len(rows), np.int64)
        for low, high, column, weight in query:
            # A row that is listed twice is still added to once.
            scores[rows_of[(columns == column) & (values >= low) & (values <= high)]] += weight
        found.append(best(scores, k))
    return found


def terms(line, gram):
    """Its tokens, if `gram` is 0."""
    if gram == 0:
        return Counter(line.encode().split())
    padded = [None] * (gram - 1) + list(line) + [None] * (gram - 1)
    return Counter(tuple(padded[at : at + gram]) for at in range(len(padded) - gram + 1))


def shared(lines, query, gram):
    wanted = terms(query, gram)
    return [(terms(line, gram) & wanted).total() for line in lines]


def edit_distances(lines, query):
    """Levenshtein's, to all the lines at once."""
    sizes = np.array([len(line) for line in lines], np.int64)
    characters = np.array(lines, f"U{max(sizes.max(initial=0), 1)}")
    characters = characters.view("u4").reshape(len(lines), -1).T
    above = np.broadcast_to(
        np.arange(len(characters) + 1)[:, None], (len(characters) + 1, len(lines))
    )
    for nth, character in enumerate(query, 1):
        row = [np.full(len(lines), nth)]
        for at, theirs in enumerate(characters):
            kept = above[at] + (theirs != ord(character))
            row.append(np.minimum(kept, np.minimum(above[at + 1], row[-1]) + 1))
        above = np.array(row)
    return above[sizes, np.arange(len(lines))]


def reranked(lines, query, k, gram, candidates):
    """The (id, score, distance)s that text is due."""
    distances = edit_distances(lines, query)
    found = [
        (row, score, distances[row]) for row, score in best(shared(lines, query, gram), candidates)
    ]
    return sorted(found, key=lambda each: (each[2], each[0]))[:k]


def check_exact_flags(lines, query, found):
    """Returns how many answers say that they are exact. A scan must agree with each."""
    distances = edit_distances(lines, query)
    nearest = np.argsort(distances, kind="stable")
    for rank, (row, _, distance, exact) in enumerate(found):
        assert distance == distances[row]
        assert not exact or row == nearest[rank]
    return sum(exact for *_, exact in found)
