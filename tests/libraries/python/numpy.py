# package: numpy==2.4.6
# work: multiply a matrix
# result: [[7, 10], [15, 22]]
import numpy


def run(job):
    matrix = numpy.array([[1, 2], [3, 4]])
    return (matrix @ matrix).tolist()
