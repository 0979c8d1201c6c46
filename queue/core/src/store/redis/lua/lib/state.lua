-- Plugins' state. A field of `S.state` is the plugin, '\n' and the plugin's own key. A value starts with 8 bytes of
-- version. `S.state_keys` has the fields again, in order, for listing.
local State = { values = Hash.new(S.state) }

-- An absent key's version is ''.
function State.has_version(key, version)
  return string.sub(State.values:get(key) or '', 1, 8) == version
end

-- '' deletes.
function State.write(key, value)
  State.values:set(key, value ~= '' and value)
end

function State.save()
  local added, deleted = {}, {}
  for key in pairs(State.values.changed) do
    if State.values.known[key] then
      added[#added + 1] = '0'
      added[#added + 1] = key
    else
      deleted[#deleted + 1] = key
    end
  end
  Base.each('ZADD', S.state_keys, added)
  Base.each('ZREM', S.state_keys, deleted)
  State.values:save()
end
