from tests.support.reading import check, refusal


def doubling(levels):
    """Each function calls the next one twice."""
    functions = [
        f"""func.func private @f{n}(%x: i32) -> i32 {{
          %a = call @f{n + 1}(%x) : (i32) -> i32
          %b = call @f{n + 1}(%a) : (i32) -> i32
          return %b : i32
        }}"""
        for n in range(levels)
    ]
    last = (
        f"func.func private @f{levels}(%x: i32) -> i32 {{ %y = arith.addi %x, %x"
        f" : i32\n return %y : i32 }}"
    )
    return "\n".join([*functions, last]).replace("private @f0", "@f0")


def test_nested_calls():
    check(doubling(3), ([3], [3 << 8]))


def test_exponential_growth_is_refused_before_it_happens():
    assert "with its calls inlined" in refusal(doubling(60))


def test_recursion_is_refused():
    message = refusal(doubling(2).replace("call @f2(%a)", "call @f0(%a)"))
    assert "recursion is not supported" in message and "@f1 calls @f0" in message


def test_a_call_with_the_wrong_types_is_refused():
    text = doubling(1).replace("@f1(%x: i32)", "@f1(%x: i32, %z: f32)")
    assert "m.mlir:3: func.call is invalid" in refusal(text)


def test_a_callee_that_is_not_even_declared_is_refused():
    text = "func.func private @h()\nfunc.func @f() {\n call @g() : () -> ()\n return }"
    assert refusal(text).startswith("m.mlir:3: @g is not defined in this file")
