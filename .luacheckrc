-- Redis runs each script with the files of lua/lib that it names in front of it: see scripts.rs.
std = "lua51"
max_line_length = 120
read_globals = {
  "redis", "struct", "KEYS", "ARGV", "S", "Q", "K", "FORMAT", "BATCH", "BATCH_BYTES",
  "Base", "Hash", "Groups", "Due", "Ends", "Settle", "Claim", "Leases", "Board",
  "Uniques", "Outbox", "Waits", "Intake", "State", "Effects", "Pace",
}
globals = { "Lines" }
files["**/lua/lib/*.lua"] = { ignore = { "241/[A-Z].*" } }
