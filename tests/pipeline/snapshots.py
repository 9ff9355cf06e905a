import orjson

from jobtide.pipeline.codec.snapshot import dump_in_pieces, load_store


def through_snapshot(store):
    return load_store(orjson.loads(b"".join(dump_in_pieces(store))))
