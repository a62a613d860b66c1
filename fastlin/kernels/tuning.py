"""Block sizes and estimates of cost, each with its reason. None bears on whether a result is right.

Sizes suit a 32 KB L1 and an L2 of 512 KB or more. A cell is one float64. Costs are rough counts of
cycles on a core with AVX2, fitted to timings. They only choose between ways to do the same work.
"""

from fastlin.kernels.simd import TARGET

_HAS_TALL_TILES = TARGET.registers == 32  # as on AVX-512 and NEON, which also have more L2

# Panels: the rows that are packed at a time.
GRAM_BLOCK = 256 if _HAS_TALL_TILES else 384  # a strip and a tile's terms then fill most of L1
ROUGH_BLOCK = 1024  # the same, in a quarter of the bytes. More rows would round them more coarsely
NARROW_TERMS = 12  # with so few terms, the read bounds the time,
NARROW_GRAM_BLOCK = 128  # and short blocks let it overlap with the arithmetic
ROW_ORDER_CELLS = 1 << 11  # other panels take half of L1,
ROW_ORDER_BLOCKS = 32, 256  # within these numbers of rows
COLUMN_ORDER_CELLS = 1 << 15  # or half of L2, as a column reads fast only in long runs
COLUMN_ORDER_BLOCKS = 256, 2048
DESCENT_BLOCK = 256  # many batches are packed while their cache lines and pages are at hand,
WIDE_TERMS = 128  # but from this many terms such a panel would leave L2,
WIDE_DESCENT_BLOCK = 32  # so rows are packed one batch at a time
PREFETCHED_ROW_BYTES = 512  # a step hides the wait for shuffled rows this short
COLLAPSED_TERMS = 64  # from which a step reads long rows twice, rather than pack them
REREAD_CELLS = 1 << 13  # of rows that a product reads twice. They and the next ones stay in L2

# Tiles.
BAND_TERMS = 216 if _HAS_TALL_TILES else 72  # that stay in L2 while each strip passes over them
COMBINE_CELLS = 1 << 15  # of a panel, which stay in L2 while each target passes over them
MIRRORED_ROWS = 16  # of a symmetric matrix at a time, so that each write fills whole cache lines
CACHED_CELLS = 1 << 18  # data this small is likely in cache, so no prefetching is planned
CHOLESKY_SERIAL_COLUMNS = 288  # up to here the factor stays in L2, and threads do not pay
CHOLESKY_BAND = 96  # rows that threads share at a time: a few groups each

# Threads.
THREAD_COST = 300_000  # less than this is not worth waking a thread for
SLICE_COST = 200_000_000  # between looks for Ctrl-C, which is about a twentieth of a second
PRIVATE_CELLS = 30_000  # a shorter job does not repay giving its buffers pages of their own
THREAD_SUMS_BYTES = 1 << 28  # for all threads' sums. Past this, they share rows and split the tiles
LEAST_SHARED_TERMS = 48  # for each thread that splits the tiles, as each packs the whole panel
BLAS_SERIAL_COLUMNS = 800  # up to here BLAS's threads gain less than their spinning costs
LEAST_THREADED_FOLD = 64  # terms. A smaller fold holds the GIL for most of its time

# Segments: the rows between two checks of the conditioning.
PROBE_ROWS = 4096  # a first segment, cheap to redo if it needs the precise tile
SEGMENT_CELLS = 1 << 26  # later ones. Redoing one costs a fraction of a second
PRECISE_FACTOR = 3  # the precise tile has two FMAs and two additions where the fast one has one FMA
ROUGH_FACTOR = 0.3  # the rough tile has four times the lanes, but its panel has to be rounded
CHECK_OVERHEAD = 150_000  # the Python around a check
RETRY_COST = 200_000  # below this, redoing a segment costs less than sampling for its shift

# Chunks and temporary arrays.
CHUNK_CELLS = 1 << 22  # converted or loaded at a time: 32 MB, which dwarfs a chunk's fixed cost
WHOLE_GROUP_CELLS = 1 << 23  # of a row group that one thread decodes. Threads share a longer one
IN_FLIGHT_BYTES = 200 << 20  # that readers may be decoding or have ready, however many they are
FOOTERS = 16  # that one task reads, so that handing it to a thread costs little
REQUESTS = 16  # to a remote store at once, which hides its latency
RANGE_BYTES = 8 << 20  # of one such request, unless a column is longer
GAP_BYTES = 1 << 12  # between two wanted ranges, that cost less than another request
MOST_CELLS = 1 << 24  # in a chunk that is lengthened because it is wide
ENTRIES_PER_COLUMN = 16  # of a sparse chunk, that repay a few passes over its columns
SMALL_CELLS = 1 << 18  # copying this many costs less than describing each column or batch
COPIED_ROWS = 1 << 12  # of a column, likewise,
MANY_COLUMNS = 8  # if there are this many
QUERY_ROWS = 1 << 16  # asked of a query engine at a time, near the size of its own batches
FIRST_TEXT_BYTES = 1 << 20  # short, so that the kernels soon have rows
SHORT_FILE_BYTES = 1 << 20  # that are read sooner than threads can be started and joined
TEXT_BYTES = 12 << 20  # enough for all of a parser's threads, with a few blocks in flight
TEMPORARY_ROWS = 1 << 18  # of an array with a value for each row: 2 MB, which stays in L3
TEMPORARY_CELLS = 1 << 19  # the same for a table
FOLD_ROWS = 1 << 20  # dealt at a time. Each fold's share must still be a long segment
SHUFFLED_ROWS = 1 << 17  # together. A row order of this length stays in L2

# Levels.
LABEL_COST = 15  # of hashing one label, or of finding it
CACHED_SLOTS = 1 << 17  # of a hash table that stays in L2
SERIAL_LABELS = 1 << 15  # that one thread inserts before others look for repeats
DIRECT_SLOTS = 8  # for each integer label, up to which a slot for every value costs no more memory
NARROW_LEVEL_BLOCK = 64  # rows whose levels can all be on their way from memory at once,
LEVEL_BLOCK = 192  # or more for many terms, as a column reads fast only in long runs
CODE_BLOCK = 4096  # codes that stay in L1 while each factor is added to them
JOINT_CELLS = 1 << 14  # combinations of small factors that are summed as one. Few of them occur
PENDING_ENTRIES = 1 << 23  # pairs of levels that may wait to be merged: 32 MB for each factor
PENDING_PARTS = 64  # and the chunks that they may come from, unless the matrix is large
TABLE_BLOCK_CELLS = 1 << 17  # of a table of levels that are rearranged at a time, within L2
MOST_CHECKED_LEVELS = 2048  # more make a check of the conditioning too dear
FEW_LEVELS = 384  # whose whole matrix costs less than the Python of an elimination
MOST_SPECTRUM_TERMS = 1500  # up to here one spectrum costs less than a solve for each of
FEW_ALPHAS = 16  # more alphas than these
QUICK_KEPT_LEVELS = 1000  # whose whole matrix is factored within about a second
MOST_KEPT_LEVELS = 10_000  # that stay dense beside an eliminated factor, for their standard errors
KEPT_CELLS = 50_000_000  # and their products with its levels: 2 GB while solving,
KEPT_COLUMNS = 64  # unless they are this few
PENALISED_KEPT_CELLS = (
    1_000_000  # past which conjugate gradients are quicker, if errors are not needed
)
FEW_GRAPH_LEVELS = 64  # of a factor, which cost conjugate gradients at most as many iterations

# Solvers.
LEAST_DUAL_COLUMNS = 256  # below this the usual moments are cheap, and can be added to
DEAR_PRODUCTS = 100_000  # in double-double, that cost more than the rest of a small fit
DESCENT_BYTES_PER_TERM = 2048  # panels, vectors and past steps
CG_BYTES_PER_TERM = 512  # vectors, and a name
MOST_MOMENTS_TERMS = 2048  # for a descent to check itself by exact moments: up to 400 MB
MOST_SPARSE_TERMS = 2500  # whose moments cost about as much as conjugate gradients on sparse rows
FEW_SPARSE_ROWS = 500  # whose dual does, as it factors several matrices
WHOLE_COLUMNS = 128  # in the preconditioner of the dual. More cost as much to set up as they save
ROUGH_READS = 3  # that follow the rough moments, as a rule
ENTRY_CELLS = 3  # dense values that cost as much as one sparse entry
FEW_TARGETS = 8  # whose reads cost little more than those of one

# Many fits at once.
STRETCH_ROWS = 2048  # that one lane walks. Float64 sums of more would often need redoing
LEAST_STRETCHES = 16  # that keep the lanes of two threads busy
HALF_LIVES = 3  # between moves of a decaying window's shift, which must follow its mean
SUFFIX_CELLS = 1 << 15  # of the sums that await a window's start, within L2,
LEAST_SUFFIXES = 16  # unless so few would need too many checkpoints
SORTED_CELLS = 1 << 20  # of the rows that are sorted by group at a time, within L3,
ROWS_PER_TERM = 3  # or as many as give each group so many, to repay a visit to its sums,
MOST_SORTED_CELLS = 1 << 25  # within 256 MB
VISIT_ROWS = 8  # that cost as much as such a visit

# The lasso.
COORDINATE_COST = 25  # of visiting a term in a sweep,
UPDATE_COST = 0.5  # of each correlation that its change moves,
ACTIVE_STEP_COST = 8  # and of a step in double-double, for each term and each active one
MOST_EXACT_TERMS = 64  # up to here that factor costs less than the Python around one in float64
FIRST_WORKING_SET = 64  # terms. Fewer would save nothing on a read of the data
MOST_LASSO_COLUMNS = 512  # in memory. The moments of more cost more than a working set's reads
PATH_BLOCK = 10  # alphas whose optimality one read checks


def repays_rough_tile(n_dense: int, n_coef: int, n_targets: int) -> bool:
    """Tell whether neither many levels nor many targets undo what the rough tile saves."""
    saved = (1 - ROUGH_FACTOR) * gram_row_cost(n_dense, n_targets)
    has_cheap_reads = ROUGH_READS * gradient_row_cost(n_dense, n_coef, n_targets) < saved
    has_few_levels = n_coef - n_dense <= max(n_dense, QUICK_KEPT_LEVELS)
    return has_few_levels and (n_targets <= FEW_TARGETS or has_cheap_reads)


def gram_row_cost(n_dense: int, n_targets: int) -> float:
    """Estimate one row in the fast tile: a triangle at seven products a cycle, and the packing."""
    return n_dense * (n_dense + 2 * n_targets) / 14 + n_dense + n_targets + 2


def listed_entries(n_dense: int) -> int:
    """Return how many sparse entries to list at a time: enough to repay a sweep over the sums."""
    return min(max(n_dense**2 // 4, 1 << 13), 1 << 21)


def pairs_row_cost(n_entries: float, mean_square: float, n_targets: int) -> float:
    """Estimate one sparse row's pairs in double-double, from the moments of its entries' count."""
    return 3 * mean_square + (25 + 6 * n_targets) * (n_entries + 1)


def scatter_row_cost(n_packed: int, n_factors: int) -> float:
    """Estimate packing and transposing one row, and adding it to its level of each factor."""
    return 3 * n_packed + (8 + n_packed) * n_factors


def sparse_row_cost(n_entries: float, n_cells: int) -> float:
    """Estimate one row of a sparse product, which mispredicts its end, for so many output cells."""
    return 15 + n_entries * (1 + n_cells / 4)


def reduce_cost(n_dense: int, n_packed: int) -> float:
    """Estimate gathering the threads' strips into one matrix, which misses the cache."""
    return 8 * n_dense * n_packed


def check_cost(n_terms: int) -> float:
    """Estimate a check of the conditioning: a Cholesky factor, and a few solves with it."""
    return n_terms**2 * (n_terms / 100 + 5)


def factor_row_cost(n_columns: int) -> float:
    """Estimate a row of a Cholesky factor: a triangle at seven products a cycle."""
    return n_columns**2 / 14


def refinement_cost(n_terms: int, n_steps: int) -> float:
    """Estimate a refined solve. Each step but the first has a double-double product."""
    return n_terms**2 * (0.15 + 1.5 * (n_steps - 1))


def repays_spectrum(n_terms: int, n_targets: int, n_alphas: int) -> bool:
    """Tell whether one eigendecomposition costs less than a factor and solves for each alpha."""
    each = 3 * CHECK_OVERHEAD + 2 * check_cost(n_terms) + n_targets * refinement_cost(n_terms, 2)
    return 6 * CHECK_OVERHEAD + n_terms**2 * (0.7 * n_terms + 60) < n_alphas * each


def small_fit_cost(size: int, is_precise: bool) -> float:
    """Estimate one lane's factor and inverse, for so many terms and the target."""
    return (size**2 * (size / 20 + 2) + 50) * (10 if is_precise else 1)


def small_sum_cost(size: int) -> float:
    """Estimate adding one row to one lane's sums, in double-double."""
    return size**2 / 2 + 20


def sum_row_cost(n_terms: float) -> float:
    """Estimate packing one row and taking a sum or two of each term."""
    return 3 * n_terms


def predict_row_cost(n_dense: float, n_outputs: int) -> float:
    """Estimate one row's predictions: reading it, six products a cycle, and writing them."""
    return (n_dense + 4) * (1.5 + n_outputs / 6) + 2 * n_outputs


def gradient_row_cost(n_dense: float, n_coef: int, n_vectors: int) -> float:
    """Estimate reading one row, its forward and backward products, and its share of a step."""
    return (n_dense + 8) * (1.5 + n_vectors / 3) + n_coef * n_vectors / 32


def exact_cost_in_reads(size: int, n_values: float, n_coef: int) -> float:
    """Compare a few factors and copies of a matrix with one iteration of conjugate gradients."""
    return (3 * check_cost(size) + 300 * size**2) / (4 * n_values + 60 * n_coef)


def deal_cost(n_folds: int) -> float:
    """Estimate dealing one row to each fold, with a hash for each."""
    return 10 * n_folds
