# package: cryptography==51.0.1
# work: encrypt and decrypt with Fernet
# result: "{id}"
# fails: needs native code -> it needs OpenSSL. Use `hashlib` and `hmac`, or rsa and ecdsa.
from cryptography.fernet import Fernet


def run(job):
    fernet = Fernet(Fernet.generate_key())
    return fernet.decrypt(fernet.encrypt(job["id"].encode())).decode()
