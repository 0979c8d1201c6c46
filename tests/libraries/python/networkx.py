# package: networkx==3.6.1
# work: find the shortest route
# plugin: computing
# result: ["a", "b", "c"]
import networkx


def run(job):
    graph = networkx.Graph()
    graph.add_weighted_edges_from([("a", "b", 1), ("b", "c", 1), ("a", "c", 5)])
    return networkx.shortest_path(graph, "a", "c", weight="weight")
