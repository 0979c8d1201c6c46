// package: @octokit/rest@22.0.1
// work: open an issue
// plugin: apis
// result: "{id}"
// server: web {id} -> POST /repos/shop/site/issues
import { Octokit } from "@octokit/rest";

const github = new Octokit({ auth: process.env.API_KEY, baseUrl: process.env.API_URL });

export async function run({ id }) {
  return (await github.issues.create({ owner: "shop", repo: "site", title: id })).data.title;
}
