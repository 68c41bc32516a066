from mmsearch.photos.finding.walk import Exclusions

__all__ = ["Exclusions"]
