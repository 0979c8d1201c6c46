-- Finds the result or the error in a status that a node has sent, for a job whose end is copied to another job.
--
-- A history is a version byte and bincode. It starts with five optional fields: the node, the digest, the start, the
-- result and the error (see job/history.rs).
local History = {}

do
  local WIDE_NUMBERS = { [251] = '<I2', [252] = '<I4', [253] = '<I8' }

  -- Gives the number at `at`, and the place after it.
  local function number(status, at)
    local first = string.byte(status, at)
    if first < 251 then return first, at + 1 end
    return struct.unpack(WIDE_NUMBERS[first], status, at + 1)
  end

  -- Gives the optional text at `at`, and the place after it.
  local function text(status, at)
    if string.byte(status, at) == 0 then return '', at + 1 end
    local length, start = number(status, at + 1)
    return string.sub(status, start, start + length - 1), start + length
  end

  -- The result if `code` is 's', the error if it is 'd', and otherwise ''.
  function History.outcome(status, code)
    if #status <= Records.STATUS_HEAD or code == 'c' then return '' end
    local _, at = text(status, Records.STATUS_HEAD + 2)
    at = at + (string.byte(status, at) == 0 and 1 or 33)
    at = string.byte(status, at) == 0 and at + 1 or select(2, number(status, at + 1))
    local result, error_at = text(status, at)
    return code == 's' and result or (text(status, error_at))
  end
end
