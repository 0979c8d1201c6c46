# package: sympy==1.14.0
# work: factor a polynomial
# plugin: computing
# result: "(x - 1)*(x + 1)"
import sympy


def run(job):
    return str(sympy.factor("x**2 - 1"))
