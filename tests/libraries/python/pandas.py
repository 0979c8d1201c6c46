# package: pandas==3.1.2
# work: sum a table by group
# result: {"a": 3, "b": 5}
# fails: needs native code -> it needs NumPy, and is written in C. Use `csv` or SQL.
import pandas


def run(job):
    return pandas.DataFrame({"shop": ["a", "a", "b"], "total": [1, 2, 5]}).groupby("shop")["total"].sum().to_dict()
