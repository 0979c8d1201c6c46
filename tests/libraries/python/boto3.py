# package: boto3==1.45.9
# work: put and get an S3 object over HTTPS, and upload 9 MB in parts
# plugin: network
# result: {"text": "hello", "size": 9000000, "missing": "NoSuchKey"}
# server: s3 {id}/note.txt -> 5 bytes 2cf24dba
# server: s3 {id}/export.bin -> 9000000 bytes 4f123051
import io
import os

import boto3
from botocore.exceptions import ClientError

BUCKET = os.environ["S3_BUCKET"]
s3 = boto3.client("s3")


def run(job):
    s3.put_object(Bucket=BUCKET, Key=f"{job['id']}/note.txt", Body=b"hello")
    text = s3.get_object(Bucket=BUCKET, Key=f"{job['id']}/note.txt")["Body"].read().decode()
    s3.upload_fileobj(io.BytesIO(b"0123456789" * 900_000), BUCKET, f"{job['id']}/export.bin")
    copy = io.BytesIO()
    s3.download_fileobj(BUCKET, f"{job['id']}/export.bin", copy)
    try:
        s3.get_object(Bucket=BUCKET, Key="missing")
    except ClientError as error:
        return {"text": text, "size": len(copy.getvalue()), "missing": error.response["Error"]["Code"]}
