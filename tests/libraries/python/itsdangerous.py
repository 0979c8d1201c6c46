# package: itsdangerous==2.2.0
# work: sign and verify a link's token
# plugin: computing
# result: {"id": "{id}"}
import os

from itsdangerous import URLSafeTimedSerializer


def run(job):
    signer = URLSafeTimedSerializer(os.environ["API_KEY"], salt="unsubscribe")
    return signer.loads(signer.dumps(job), max_age=600)
