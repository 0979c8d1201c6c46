# package: elasticsearch==9.6.2
# work: index a document
# plugin: network
# result: "created"
# server: web {id} -> POST /orders/_doc
import os

from elasticsearch import Elasticsearch

search = Elasticsearch(os.environ["API_URL"], api_key=os.environ["API_KEY"])


def run(job):
    return search.index(index="orders", document=job)["result"]
