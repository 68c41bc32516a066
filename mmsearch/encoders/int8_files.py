from mmsearch.encoders.quantise import int8_layers as int8_layers
