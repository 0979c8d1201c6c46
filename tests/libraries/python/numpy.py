# package: numpy==2.4.6
# work: multiply a matrix
# result: [[7, 10], [15, 22]]
# fails: needs native code -> it is written in C. Do such work in a Rust plugin.
import numpy


def run(job):
    matrix = numpy.array([[1, 2], [3, 4]])
    return (matrix @ matrix).tolist()
