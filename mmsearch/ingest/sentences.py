from mmsearch.ingest.uploads import add_sentences as add_sentences
