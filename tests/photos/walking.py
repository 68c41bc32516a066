"""The two searches of a folder, taking patterns as `add` does."""

from mmsearch.photos.finding import walk as finding
from mmsearch.photos.finding.walk import Exclusions


def walk(folder, exclude=(), **options):
    return finding.walk(folder, excludes=Exclusions(exclude, folder).__contains__, **options)


def find_files(folder, names, exclude=()):
    return finding.find_files(folder, names, excludes=Exclusions(exclude, folder).__contains__)
