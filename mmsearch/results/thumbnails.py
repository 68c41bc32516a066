from mmsearch.results.stored import attached as with_thumbnails

__all__ = ["with_thumbnails"]
