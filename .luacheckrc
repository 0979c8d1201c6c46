-- Redis runs each script with the files of lua/lib that it names in front of it: see scripts.rs.
std = "lua51"
max_line_length = 120
read_globals = {
  "redis", "struct", "cmsgpack", "KEYS", "ARGV", "S", "Q", "FORMAT", "MAX_JOBS", "MAX_BYTES", "WRITES", "ROLE",
  "Base", "Hash", "Groups", "Due", "Ends", "Settle", "Leases", "Cluster",
  "Uniques", "Outbox", "Waits", "Insert", "State", "Effects", "Rate", "Records", "Progress",
}
globals = { "Positions", "Claim" }
files["**/lua/lib/*.lua"] = { ignore = { "211/Q", "241/[A-Z].*" } }
