"""What a collection holds, seen as its users see it."""

from dataclasses import asdict


def everything(photos, **options):
    return photos.search("anything", k=100_000, effort="fast", **options)


def by_path(photos, **options):
    hits = everything(photos, **options)
    assert len({hit.path for hit in hits}) == len({hit.id for hit in hits}) == len(hits)
    return {hit.path: hit for hit in hits}


def ids_by_path(photos):
    return {path: hit.id for path, hit in by_path(photos).items()}


def ids(hits):
    return [hit.id for hit in hits]


def counts(report):
    return {name: value for name, value in asdict(report).items() if value and type(value) is int}
