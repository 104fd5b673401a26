"""Where to look, for each thing that the diagnosis can conclude."""

# The kinds of fault that are seen in the act, causes before their effects.
OBSERVED = {
    "race": "which thread writes each element, and that a barrier parts a write from its reads",
    "uninitialized-read": "which slots are written for this shape, and what needs zeroing first",
    "divergent-barrier": "barriers in a branch or loop that only some of a block's threads take",
    "deadlock": "who is meant to end that wait, and whether they can get there: a barrier's count, "
    "a lock that is not released, or a grid that is larger than the card holds at once",
    "out-of-bounds": "the mask or bounds test of that access, and how its index is computed",
    "misaligned-access": "vector accesses: a view or a row may start anywhere, so test the address",
    "launch-limit": "how the grid, the block and the shared memory grow with the shape",
    "invalid-call": "which side each pointer belongs to, and when its memory is freed",
    "timeout": "each loop's condition and step",
    "input-modified": "stores through an input's pointer; keep intermediate values elsewhere",
    "unwritten-output": "that the grid rounds up, that the last block takes the remainder, and "
    "that the store's offset includes the program or block id",
    "wrong-stream": "the stream that it launches on, which must be torch's current one",
    "index-overflow": "32-bit index arithmetic; widen the block or program id before multiplying",
}

ROW_STRIDE = "how a row is found: by x.stride(0) in the input, but by the width in the output"
MATRIX_STRIDES = "how an element is found: by both strides of a and of b, whichever of them is 1"
SEQUENCE_STRIDES = "how a row is found: q, k and v each have a batch, head and position stride"
CAUSAL = "the causal mask: query i sees the keys j <= i + Tk - Tq, the one on the diagonal included"
ALIGNMENT = "where the diagonal starts: the last query sees the last key, so add Tk - Tq to i"
GROUPS = "which keys and values a head reads: those of group head // (H // G)"
RESCALE = "the step from one tile of keys to the next: rescale both sums when the maximum rises"
PADDING = "what masked lanes hold: 0 for a sum, but -inf for a maximum or before an exponential"
FIRST_MAXIMUM = "what the maximum starts from and what masked lanes hold: both must be -inf"
PRECISION = "conversions: widen to float32 before any arithmetic, and round once, at the store"
OFFSET = "code that rounds a pointer down, or that reads the storage rather than the view"
OVERFLOW = (
    "intermediate values that overflow: widen to float32 first, and before an exponential, "
    "subtract the row's maximum"
)
MASKED_RUN = "a running maximum that is still -inf: x - max is then -inf + inf, which is NaN"
NAN = (
    "comparisons and maxima, which drop NaN: use tl.maximum(..., propagate_nan="
    "tl.PropagateNan.ALL), or a test such as x < 0 that is false for NaN"
)
BLOCK_ID = "whether every offset includes the program or block id"
MASKS = "masks and loop bounds at the end, and what masked lanes hold"
LOOP = "whether it loops when the input outgrows a block or the grid, and its indices' width"
SINGLE = "what it does with a single element, such as a division by the size less 1"
FORMULA = "the formula, and which elements go into each result"
STALE = "whatever it keeps from one call to the next, such as a cached result or buffer"
ALLOCATION = "how the wrapper allocates and returns its result"
SCALARS = "how it uses its scalars, and whatever it keeps from one call to the next"
DRAWS = "the test against p, and that each element's random number comes from its own index"
SEED = "that the random numbers come from the seed and the index, and from nothing else"
EPSILON = "where eps is added: to the mean of the squares, under the root"
INFINITY = "arithmetic on infinities: inf * 0 and inf - inf are NaN, so select rather than multiply"
PIPELINING = (
    "num_stages: Triton itself refills that tile too early, as it does with one that feeds both a "
    "tl.dot of 64 rows or more and a smaller one. Give both 64 rows, or set num_stages=1"
)
BLOCKS = (
    "which block writes each element. No barrier orders blocks: add with an atomic, zero before "
    "the launch, and put __threadfence() between a write and the atomic that announces it"
)
AUTOTUNING = "what the kernel adds to or overwrites: name it in reset_to_zero or restore_value"
ZEROS = "what it divides by when a row is 0, how it settles ties, and whether -0 counts as positive"
TARGETS = "the target, before it is an index: ignore_index gives 0, and any other non-class NaN"
CANCELLATION = "differences of large terms: subtract the mean first, and then square"
TF32 = (
    "pass input_precision='ieee' to tl.dot, which rounds float32 to TF32 by default. To allow "
    "TF32 instead, set RTOL = 1e-2 in an operation's file"
)
HOST_RACE = "that a cudaDeviceSynchronize, or a wait for the stream, comes before that line"
HUNG_PROGRAM = "its loops and their sizes, and whether it waits for input"
NO_KERNEL = "that the result is computed by a kernel of its own, and not by torch"
GRADIENT = "the backward's formula, and which elements go into each gradient"
INCOMING = "the incoming gradient's strides, which autograd may set to anything: call .contiguous()"
NEEDS_GRADIENT = "the branches on ctx.needs_input_grad, and what the forward saves for each"
OVERFLOW_BACKWARD = "exponentials in the backward that overflow, and then meet a 0 or a mask"
EPSILON_BACKWARD = (
    "what the backward divides by, and that it adds the forward's eps in the same place"
)
BETWEEN = "buffers that calls share: keep the forward's state in ctx, and return new gradients"
WEIGHTS = "that it uses each parameter, as it is now: a norm's weight and bias start as 1 and 0"
CONVERSION = "the last conversion: it must round to the nearest value, and not cut bits off"
CONSTANTS = "how it uses each number, and each input that the file fills with one value"
LIMITS = "comparisons of an index or a length with its limits, and division by a count of 0"
SUMMED_GRADIENT = "the sum over rows: keep it, and any buffer that atomics add to, in float32"
IN_PLACE = "that it writes to the argument itself, and not to a copy such as .contiguous() makes"
STRIDES = "how an element is found: this input is a view, so use its own strides"
SIZES = "what changes with the size: strides that were equal, and the number of tiles or splits"
HALVES = "how it rounds: torch takes a half to the even neighbour, as rint does and roundf does not"
TIES = "how it breaks a tie: torch takes the lowest index, in whichever thread or block it lies"
UNUSED = "what it does when a result's incoming gradient is None, or all zeros"
TRAINING = "what the forward does otherwise when an input requires a gradient"
NO_BACKWARD = "that it is wrapped in a torch.autograd.Function with a backward"
SPOILED = (
    "stores into saved tensors or the incoming gradient, which autograd may use again. To allow "
    "them, list their names in MAY_OVERWRITE in an operation's file"
)
