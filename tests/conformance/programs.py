"""Small models around the operators that have subgraphs or sequences, in ONNX's text form.

Each takes `x`, a float[3, 4], and `n`, an int64 from 1 to 3.
"""

PROGRAMS = {
    "If": """(float[?, 4] y) {
        two = Constant<value = int64 {2}>()  small = Less(n, two)
        y = If(small) <
            then_branch = a () => (float[3, 4] p) { p = Identity(x) },
            else_branch = b () => (float[6, 4] q) { q = Concat<axis = 0>(x, x) }> }""",
    "Loop_counted": """(float[3, 4] y, float[?, 4] rows) {
        y, rows = Loop(n, "", x) <body = b (int64 i, bool c, float[3, 4] a)
            => (bool d, float[3, 4] next, float[4] row) {
            d = Identity(c)  row = Gather(a, i)  next = Add(a, row) }> }""",
    "Loop_with_condition": """(int64 y, float[?, 3, 4] rows) {
        limit = Constant<value = int64 {9}>()  go = Constant<value = bool {1}>()
        y, unused, rows = Loop(limit, go, n, x) <body = b (int64 i, bool c, int64 k, float[3, 4] a)
            => (bool d, int64 twice, float[3, 4] next, float[3, 4] row) {
            twice = Add(k, k)  d = Less(twice, limit)  next = Tanh(a)  row = Identity(a) }> }""",
    "Loop_growing": """(float[?, 4] y) {
        go = Constant<value = bool {1}>()
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[?, 4] a)
            => (bool d, float[?, 4] more) { d = Identity(c)  more = Concat<axis = 0>(a, x) }> }""",
    "Loop_appending": """(float[?] y) {
        three = Constant<value = int64 {3}>()  zero = Constant<value = int64 {0}>()
        one = Constant<value = int64 {1}>()  go = Constant<value = bool {1}>()
        empty = SequenceEmpty<dtype = 1>()
        all, end = Loop("", go, empty, zero) <body = b (int64 i, bool c, seq(float[4]) s, int64 k)
            => (bool d, seq(float[4]) t, int64 next) {
            row = Gather(x, k)  t = SequenceInsert(s, row)  next = Add(k, one)
            d = Less(next, three) }>
        y = ConcatFromSequence<axis = 0>(all) }""",
    "Scan": """(float[3] y, float[3, 4] sums) {
        start = Constant<value = float[3] {1, 2, 3}>()
        y, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[3] a, float[3] column) => (float[3] next, float[3] out) {
            next = Add(a, column)  out = Identity(next) }> }""",
    "Sequence": """(float[3, ?] y, float[3] z, int64 length) {
        columns = SplitToSequence<axis = 1, keepdims = 0>(x)  z = SequenceAt(columns, n)
        fewer = SequenceErase(columns)  length = SequenceLength(fewer)
        first = Constant<value = int64 {0}>()  more = SequenceInsert(fewer, z, first)
        stacked = ConcatFromSequence<axis = 1, new_axis = 1>(more)
        pair = SequenceConstruct(stacked, x)  y = ConcatFromSequence<axis = -1>(pair) }""",
    "Constant": """(float[3, 4] y, int64[2] z) {
        a = Constant<value_float = 2.0>()  b = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>()
        c = Constant<value_int = 3>()  d = Constant<value_ints = [1, 2]>()
        e = Mul(x, a)  y = Add(e, b)  f = Mul(n, c)  z = Add(f, d) }""",
}
