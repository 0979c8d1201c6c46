"""`hashlib`: PBKDF2 (RFC 8018), which CPython takes from OpenSSL. PostgreSQL's sign-in needs it."""

import hashlib

__all__ = ["pbkdf2_hmac"]


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    inner, outer = hashlib.new(hash_name), hashlib.new(hash_name)
    password, salt, size = bytes(memoryview(password)), bytes(memoryview(salt)), inner.digest_size
    if iterations < 1:
        raise ValueError("iteration value must be greater than 0.")
    if dklen is None:
        dklen = size
    if dklen < 1:
        raise ValueError("key length must be greater than 0.")
    # Each round is an HMAC with the same key, so the two padded keys are hashed once.
    key = hashlib.new(hash_name, password).digest() if len(password) > inner.block_size else password
    key = key.ljust(inner.block_size, b"\0")
    inner.update(bytes(byte ^ 0x36 for byte in key))
    outer.update(bytes(byte ^ 0x5C for byte in key))
    blocks = []
    for number in range(1, -(-dklen // size) + 1):
        message, block = salt + number.to_bytes(4), 0
        for _ in range(iterations):
            first, second = inner.copy(), outer.copy()
            first.update(message)
            second.update(first.digest())
            message = second.digest()
            block ^= int.from_bytes(message)
        blocks.append(block.to_bytes(size))
    return b"".join(blocks)[:dklen]
