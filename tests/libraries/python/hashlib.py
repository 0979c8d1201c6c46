# package: hashlib hmac secrets uuid
# work: sign a webhook, derive a key with PBKDF2, and make tokens
# plugin: standard
# result: ["f7bc83f430538424", "ae4d0c95af6b46d3", 4]
import hashlib
import hmac
import secrets
import uuid


def run(job):
    signature = hmac.new(b"key", b"The quick brown fox jumps over the lazy dog", hashlib.sha256).hexdigest()
    key = hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 2).hex()
    return [signature[:16], key[:16], len({secrets.token_hex(), secrets.token_hex(), uuid.uuid4(), uuid.uuid4()})]
