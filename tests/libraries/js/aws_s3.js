// package: @aws-sdk/client-s3@3.1194.0
// work: put and get an object over HTTPS, and catch a missing key
// plugin: aws
// result: {"text": "hello", "missing": "NoSuchKey"}
// server: s3 {id} -> 5 bytes 2cf24dba
import { GetObjectCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";

const s3 = new S3Client({ forcePathStyle: true });
const Bucket = process.env.S3_BUCKET;

export async function run({ id }) {
  await s3.send(new PutObjectCommand({ Bucket, Key: id, Body: "hello" }));
  const { Body } = await s3.send(new GetObjectCommand({ Bucket, Key: id }));
  const text = await Body.transformToString();
  const missing = await s3.send(new GetObjectCommand({ Bucket, Key: "missing" })).catch((error) => error.name);
  return { text, missing };
}
