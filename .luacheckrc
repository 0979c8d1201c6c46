-- Redis runs each script with the files of lua/lib that it names in front of it: see scripts.rs.
std = "lua51"
max_line_length = 120
read_globals = {
  "redis", "struct", "cmsgpack", "KEYS", "ARGV", "S", "Q", "FORMAT", "MAX_JOBS", "MAX_BYTES", "WRITES", "ROLE",
  "Base", "Hash", "Groups", "Due", "Ends", "Settle", "Leases", "Cluster",
  "Outbox", "Waits", "Insert", "State", "Effects", "Rate", "Records", "Progress",
  "Steps", "Signals", "History", "Schedules", "MAX_SIGNALS", "MAX_SIGNAL_BYTES",
  "Chunks", "Entries", "Untenanted", "Deal", "Flow", "Withdraw", "NEVER", "EXPIRY_HORIZON", "RATE_SLACK", "LONGEST_MICROS",
}
globals = { "Positions", "Claim", "Uniques", "Tenants", "Lines", "Expiry", "Debounce" }
files["**/lua/lib/*.lua"] = { ignore = { "211/Q", "241/[A-Z].*" } }
