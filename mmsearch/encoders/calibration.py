from mmsearch.encoders.quantise import SAMPLE_SENTENCES, sample_pictures

SENTENCES, pictures = SAMPLE_SENTENCES, sample_pictures
