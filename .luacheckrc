-- Redis runs each script with the files of lua/lib that it names in front of it: see scripts.rs.
std = "lua51"
max_line_length = 120
read_globals = {
  "redis", "struct", "KEYS", "ARGV", "S", "Q", "K", "FORMAT", "MAX_JOBS", "MAX_BYTES",
  "Base", "Hash", "Groups", "Due", "Ends", "Settle", "Claim", "Leases", "Cluster",
  "Uniques", "Outbox", "Waits", "Insert", "State", "Effects", "Rate",
}
globals = { "Positions" }
files["**/lua/lib/*.lua"] = { ignore = { "241/[A-Z].*" } }
