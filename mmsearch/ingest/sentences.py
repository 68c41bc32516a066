"""Add sentences, for photos to search."""

from mmsearch.catalog import sentences
from mmsearch.ingest.destination import Destination
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.sources import SENTENCES_A_COMMIT, sentence_vectors
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar


def add_sentences(destination: Destination, scorer: Scorer, texts: list[str]) -> int:
    catalog = destination.catalog
    held = sentences.numbers_of(catalog.database, texts) if catalog.exists() else {}
    new = [text for text in dict.fromkeys(texts) if text not in held]
    added = 0
    with progress_bar("Adding", total=len(new), unit="sentence") as bar:
        for batch in chunks(new, SENTENCES_A_COMMIT):
            vectors = sentence_vectors(scorer, batch)
            destination.open()
            with catalog.write() as writer:
                held = sentences.numbers_of(catalog.database, batch)  # by another writer, meanwhile
                places = [place for place, text in enumerate(batch) if text not in held]
                writer.add_sentences([batch[p] for p in places], scorer.id, vectors[places])
            added += len(places)
            bar.update(len(batch))
    return added
