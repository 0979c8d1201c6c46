-- Groups as linked lists in one hash. Only a group's head is in a line.
--
-- A link is `next \n previous \n group`, where only the tail names the group. When a head leaves,
-- its successor's link is not rewritten: `previous` counts only if that job points back.
-- A job behind the head has the seat 'a' and its lane while it is held, and else 'b' and its lane unless that is plain.
local Groups = { tails = Hash.new(Q.tails), links = Hash.new(Q.links) }

do
  local links, find, sub = Groups.links, string.find, string.sub

  local function read(id)
    local link = id ~= '' and links:get(id)
    if link then return string.match(link, '^([^\n]*)\n([^\n]*)\n(.*)$') end
  end

  local function write(id, following, previous, group)
    links:set(id, following .. '\n' .. previous .. '\n' .. group)
  end

  -- The next job of the same group, if there is one.
  function Groups.following(id)
    local link = links:get(id)
    local length = link and find(link, '\n', 1, true) - 1
    return length and length > 0 and sub(link, 1, length) or nil
  end

  function Groups.wait_behind(id, lane)
    if lane ~= Lines.PLAIN then Lines.seats:set(id, 'b' .. lane) end
  end

  -- Reads ahead what joining these groups needs.
  function Groups.fetch(groups)
    Groups.tails:fetch(groups)
    local tails = {}
    for _, group in ipairs(groups) do tails[#tails + 1] = Groups.tails:get(group) or nil end
    links:fetch(tails)
  end

  -- Puts a job at the tail of `group`, or straight in its lane if it has none or is the first.
  function Groups.join(id, lane, group)
    if group == '' then return Lines.push(id, lane) end
    local tail = Groups.tails:get(group)
    Groups.tails:set(group, id)
    write(id, '', tail or '', group)
    if not tail then return Lines.push(id, lane) end
    local _, previous = read(tail)
    write(tail, id, previous, '')
    Groups.wait_behind(id, lane)
  end

  -- Takes each of `ids` that is in a group off its head, and lets the next job go.
  function Groups.advance(ids)
    links:fetch(ids)
    if not next(links.known) then return end
    local heads, count, seats = {}, 0, Lines.seats
    for n = 1, #ids do
      local id = ids[n]
      local following = Groups.following(id)
      if following then
        count = count + 1
        heads[count] = following
        links:set(id, false)
      elseif links:get(id) then
        Groups.tails:set(select(3, read(id)), false)
        links:set(id, false)
      end
    end
    seats:fetch(heads)
    for n = 1, count do
      local id = heads[n]
      local seat = seats:get(id)
      if not seat then
        Lines.push(id, Lines.PLAIN)
      else
        seats:set(id, false)
        if not Base.starts(seat, 'a') then Lines.push(id, string.sub(seat, 2, 10)) end
      end
    end
  end

  -- Takes a job out of its group if it waits behind another, and says whether it did.
  function Groups.leave_from_behind(id)
    local following, previous, group = read(id)
    if not following then return false end
    local pointed, before = read(previous)
    if pointed ~= id then return false end
    write(previous, following, before, group)
    if following == '' then
      Groups.tails:set(group, previous)
    else
      local after, _, its_group = read(following)
      write(following, after, previous, its_group)
    end
    links:set(id, false)
    return true
  end

  function Groups.save()
    links:save()
    Groups.tails:save()
  end
end
