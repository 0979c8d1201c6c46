# package: PyJWT==2.15.1
# work: sign and verify a token with HS256
# plugin: computing
# result: {"sub": "{id}"}
import secrets

import jwt


def run(job):
    key = secrets.token_bytes(32)
    return jwt.decode(jwt.encode({"sub": job["id"]}, key, "HS256"), key, ["HS256"])
