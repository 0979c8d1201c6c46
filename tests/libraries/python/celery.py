# package: celery==5.6.3 redis==8.2.1 packaging==26.4
# work: send a task to a Celery worker's queue in Redis
# result: "{id}"
# server: redis LLEN {id} -> 1
import os

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])


def run(job):
    return app.send_task("billing.charge", args=[42], queue=job["id"], task_id=job["id"]).id
