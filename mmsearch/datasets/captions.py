from mmsearch.datasets.tables import UNSPLIT as UNSPLIT
