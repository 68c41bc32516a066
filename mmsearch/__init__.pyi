from .collection.collection import Collection as Collection
from .collection.duplicates import Duplicates as Duplicates
from .collection.inventory import Folder as Folder
from .collection.inventory import Summary as Summary
from .datasets.dataset import Dataset as Dataset
from .datasets.loading import load_dataset as load_dataset
from .display.explanation import Explanation as Explanation
from .errors import CollectionError as CollectionError
from .errors import DatasetError as DatasetError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import MMSearchError as MMSearchError
from .errors import ModelError as ModelError
from .errors import PhotoError as PhotoError
from .evaluation.captions import evaluate_captions as evaluate_captions
from .evaluation.retrieval import evaluate as evaluate
from .ingest.report import AddReport as AddReport
from .ingest.report import Interrupted as Interrupted
from .models.model import Model as Model
from .models.model import Scores as Scores
from .models.scorer import WordGains as WordGains
from .registry.loading import load_model as load_model
from .registry.train import train as train
from .results.hits import Hit as Hit
from .results.hits import Hits as Hits
from .results.hits import SentenceHit as SentenceHit

__version__: str
