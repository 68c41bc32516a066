from mmsearch.encoders.int8 import Int8Linear as Int8Linear
