"""The shapes of the standard benchmark suite."""

VECTOR_SHAPES = ((2**26,),)

ROW_SHAPES = (
    (1048576, 33),  # narrow and ragged
    (262144, 256),
    (32768, 1000),
    (16384, 4096),
    (16384, 4097),  # rows start misaligned
    (4096, 32768),
    (2048, 50257),  # a vocabulary
    (1024, 131072),  # too wide for one block's registers
    (8, 1048576),  # too few rows to fill a GPU with a block each
)

FEW_ROW_SHAPES = ((16384, 4096), (2048, 50257), (8, 1048576))

HEAD_SHAPES = (
    (32, 32, 2048, 128),  # a head for every block
    (1, 32, 32768, 128),  # one long sequence
    (1, 1, 65536, 64),  # one head, which the whole GPU must share
)
