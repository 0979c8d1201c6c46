// package: @supabase/supabase-js@2.109.0
// work: insert a row through its API
// plugin: apis
// result: "{id}"
// server: web {id} -> POST /rest/v1/orders
import { createClient } from "@supabase/supabase-js";

const supabase = createClient(process.env.API_URL, process.env.API_KEY);

export async function run({ id }) {
  const { data } = await supabase.from("orders").insert({ id }).select().throwOnError();
  return data[0].id;
}
