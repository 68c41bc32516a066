"""Keep sentences, and search them with a photo."""

from typing import Any

import numpy as np

from mmsearch.catalog import sentences
from mmsearch.catalog.database import chunks
from mmsearch.catalog.records import Head
from mmsearch.collection.hits import Hit, Hits, SentenceHit
from mmsearch.collection.queries import Options, image_vector
from mmsearch.collection.search import as_ranking, known, shortlist_length
from mmsearch.collection.sources import SENTENCES_A_COMMIT, sentence_vectors
from mmsearch.collection.store import Store
from mmsearch.errors import InputError
from mmsearch.photos.source import read_photo
from mmsearch.progress import progress_bar
from mmsearch.ranking.rerank import Plan, rerank_sentences


def add_sentences(store: Store, texts: list[str]) -> int:
    held = sentences.numbers_of(store.database, texts) if store.catalog.exists() else {}
    new = [text for text in dict.fromkeys(texts) if text not in held]
    added = 0
    with progress_bar("Adding", total=len(new), unit="sentence") as bar:
        for batch in chunks(new, SENTENCES_A_COMMIT):
            vectors = sentence_vectors(store.scorer, batch)
            store.create()
            with store.write() as writer:
                held = sentences.numbers_of(store.database, batch)  # by another writer, meanwhile
                places = [place for place, text in enumerate(batch) if text not in held]
                writer.add_sentences([batch[p] for p in places], store.scorer.id, vectors[places])
            added += len(places)
            bar.update(len(batch))
    if added:
        store.update_index("sentences")
    return added


def search_sentences(store: Store, head: Head, image: Any, options: Options) -> Hits[SentenceHit]:
    if hasattr(image, "read"):  # the deep effort reads it a second time
        image = read_photo(image)
    if (vector := image_vector(store, head, image, None)) is None:
        raise InputError("There is nothing to search for. Pass an image or a hit.")
    if isinstance(image, Hit):
        image = image.path if image.path and image.path.is_file() else None
    scorer, searcher = store.scorer, store.searcher("sentences")
    plan, end = Plan(scorer, options.effort, options.rerank), options.offset + options.k
    length = shortlist_length(plan, end, searcher.count())
    [nearest] = searcher.search(np.append(vector, np.float32(0))[None], length)
    ranking = as_ranking(nearest, float(scorer.photo_bias(vector[None])[0]))
    texts = sentences.texts_of(store.database, ranking.ids.tolist())
    ranking = ranking.take(np.flatnonzero([number in texts for number in ranking.ids.tolist()]))
    [ranking] = rerank_sentences(
        plan, vector[None], [image], [ranking], lambda ids: [texts[each] for each in ids.tolist()]
    )
    page = ranking.take(slice(options.offset, end))
    columns = (page.ids, page.score, page.text_score, page.visual_score)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return Hits([SentenceHit(texts[n], s, known(t), i) for n, s, t, i in rows], SentenceHit)
