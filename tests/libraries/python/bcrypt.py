# package: bcrypt==5.1.0
# work: hash and check a password
# plugin: extensions
# result: [true, false]
import bcrypt


def run(job):
    hashed = bcrypt.hashpw(b"correct horse", bcrypt.gensalt(4))
    return [bcrypt.checkpw(b"correct horse", hashed), bcrypt.checkpw(b"wrong", hashed)]
