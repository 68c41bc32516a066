from mmsearch.encoders.int8 import one_at_a_time as one_at_a_time
