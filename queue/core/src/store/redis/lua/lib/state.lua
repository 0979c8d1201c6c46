-- Plugins' state. A key is given as the plugin, '\n' and the plugin's own key, and its value is in `state:KEY`, after
-- 8 bytes of version. `S.state_keys` has all keys in order, for listing.
--
-- `S.reservations` has, for a key that a job has reserved, three lines: that job's seniority, when it was claimed, and
-- its id. It counts only under that claim.
local State = { reservations = Hash.new(S.reservations) }

do
  local written = {}

  -- An absent key's version is ''.
  function State.has_version(key, version)
    if written[key] then return string.sub(written[key], 1, 8) == version end
    return redis.call('GETRANGE', Base.key('state', key), 0, 7) == version
  end

  -- '' deletes.
  function State.write(key, value)
    written[key] = value
  end

  -- The running job that has reserved the key, if its seniority is a lower number than `seniority`.
  function State.reserved_by(key, seniority)
    local its_seniority, time, id = string.match(State.reservations:get(key) or '', '^([^\n]+)\n(%d+)\n(.*)$')
    return id and tonumber(its_seniority) < seniority and Records.claimed_at(id) == tonumber(time) and id
  end

  function State.save()
    local added, deleted = {}, {}
    for key, value in pairs(written) do
      if value ~= '' then
        redis.call('SET', Base.key('state', key), value)
        added[#added + 1] = '0'
        added[#added + 1] = key
      else
        redis.call('UNLINK', Base.key('state', key))
        deleted[#deleted + 1] = key
      end
    end
    Base.each('ZADD', S.state_keys, added)
    Base.each('ZREM', S.state_keys, deleted)
  end
end
