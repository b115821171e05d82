"""The first inbound check for a batch. libsodium releases the GIL, so signatures are spread over cores."""

import os
from collections.abc import Sequence

from mesh_cli.core.documents import Document
from mesh_cli.core.envelope import Envelope, Unverified, read_envelope, verify
from mesh_cli.core.errors import MeshError

_CORES = os.process_cpu_count() or 1
_LEAST_PER_THREAD = 24
_MOST_THREADS = 4


def verify_all(documents: Sequence[Document | MeshError], spare_cores: int = 0) -> list[Envelope | MeshError]:
    shaped = [_read(document) for document in documents]
    threads = min(_CORES - spare_cores, _MOST_THREADS, len(shaped) // _LEAST_PER_THREAD)
    if threads < 2:
        return _verify_each(shaped)

    from concurrent.futures import ThreadPoolExecutor

    size = -(-len(shaped) // threads)
    first, *rest = (shaped[start : start + size] for start in range(0, len(shaped), size))
    with ThreadPoolExecutor(len(rest)) as pool:
        others = pool.map(_verify_each, rest)
        return [*_verify_each(first), *(result for part in others for result in part)]


def _read(document: Document | MeshError) -> Unverified | MeshError:
    try:
        return document if isinstance(document, MeshError) else read_envelope(document)
    except MeshError as error:
        return error.with_traceback(None)


def _verify_each(shaped: list[Unverified | MeshError]) -> list[Envelope | MeshError]:
    results: list[Envelope | MeshError] = []
    for item in shaped:
        try:
            results.append(item if isinstance(item, MeshError) else verify(item))
        except MeshError as error:
            results.append(error.with_traceback(None))
    return results
