"""SeaweedFS, as an S3 server over HTTPS that checks each request's signature."""

import hashlib
import json
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from .certificates import Certificates
from .process import daemon, free_port, server_folder
from .server import Server

BUCKET = "reports"
ACCESS_KEY = "local-access-key"
SECRET_KEY = "local-secret-key"


@contextmanager
def s3(certificates: Certificates) -> Iterator[Server]:
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"]
    command += ["-s3", "-s3.config=users.json", "-s3.cert.file=server.crt", "-s3.key.file=server.key"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"]
    for part, port in ports.items():
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    # The filer shows the same objects as files, and wants no signature.
    files = f"http://127.0.0.1:{ports['filer']}/buckets/{BUCKET}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(key: str) -> str:
        """The object's size, and the start of its SHA-256."""
        try:
            with direct.open(f"{files}/{key}", timeout=60) as response:
                content = response.read()
        except OSError as error:
            return str(error)
        return f"{len(content)} bytes {hashlib.sha256(content).hexdigest()[:8]}"

    with server_folder(certificates.certificate, certificates.key) as folder:
        user = {
            "name": "app",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin"],
        }
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        with daemon(command, folder, lambda log: "Start Seaweed S3 API Server" in log):
            direct.open(urllib.request.Request(f"{files}/", method="POST"), timeout=60).close()
            origin = f"https://localhost:{ports['s3']}"
            env = {
                "AWS_ENDPOINT_URL": origin,
                "AWS_ACCESS_KEY_ID": ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                "AWS_REGION": "us-east-1",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "S3_BUCKET": BUCKET,
            }
            yield Server(env=env, http=[origin], ask=ask)
