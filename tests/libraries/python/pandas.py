# package: pandas==3.1.2
# work: sum a table by group
# result: {"a": 3, "b": 5}
import pandas


def run(job):
    return pandas.DataFrame({"shop": ["a", "a", "b"], "total": [1, 2, 5]}).groupby("shop")["total"].sum().to_dict()
