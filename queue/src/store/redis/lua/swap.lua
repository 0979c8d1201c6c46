-- An operator's change to the board.
-- Keys: shard. ARGV: revision, board, term, leader. Gives: 1 if the board was still at that revision.
local newer = Base.refuse_newer()
if newer then return newer end
if not Board.swap(unpack(ARGV)) then return 0 end
Base.signal('c')
return 1
