// package: @aws-sdk/lib-storage@3.1193.0 @aws-sdk/client-s3@3.1194.0
// work: upload a stream of 6 MB in parts
// plugin: aws
// result: 6000000
// server: s3 {id} -> 6000000 bytes c2df91eb
import { Readable } from "node:stream";
import { HeadObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";

const client = new S3Client({ forcePathStyle: true });

export async function run({ id }) {
  const object = { Bucket: process.env.S3_BUCKET, Key: id };
  const Body = Readable.from(Array.from({ length: 60 }, () => Buffer.from("0123456789".repeat(10_000))));
  await new Upload({ client, params: { ...object, Body } }).done();
  return (await client.send(new HeadObjectCommand(object))).ContentLength;
}
