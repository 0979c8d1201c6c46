# package: tabulate==0.10.0
# work: format rows as text
# plugin: computing
# result: "Tea   9.50\nCake  3.00"
from tabulate import tabulate


def run(job):
    return tabulate([["Tea", 9.5], ["Cake", 3]], tablefmt="plain", floatfmt=".2f")
