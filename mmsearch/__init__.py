"""Search photos with words, and words with photos.

>>> photos = mmsearch.Collection("indexes/holiday")
>>> photos.add("~/Pictures")
>>> photos.search("a dog jumping into a lake")
"""

import lazy_loader

from mmsearch import errors as errors

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each is imported on first use, so that `import mmsearch`
# loads neither torch nor faiss nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
