-- Keeps the jobs of each group in order, as a linked list in the hash `Q.links`. Only a group's head can be claimed.
--
-- A link is `next \n previous \n group`, and only the tail's names the group. When a head leaves, the next job's link
-- is not rewritten, which saves a write. So `previous` counts only if that job's link points back.
--
-- A job behind the head is blocked. Its position is 'b' and its class, or it has none if that is the default class.
-- Format 1 also lets a node hold such a job, with the position 'a' and its class. No claim makes that hold any more,
-- but a store may still have some from a node that died.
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
  local function next_in_group(id)
    local link = links:get(id)
    local length = link and find(link, '\n', 1, true) - 1
    return length and length > 0 and sub(link, 1, length) or nil
  end

  -- Keeps the class of a job that waits behind its group's head.
  function Groups.block(id, class)
    if class ~= Positions.DEFAULT_CLASS then Positions.by_id:set(id, 'b' .. class) end
  end

  -- Loads what it takes for jobs to join these groups.
  function Groups.fetch(groups)
    Groups.tails:fetch(groups)
    local tails = {}
    for _, group in ipairs(groups) do tails[#tails + 1] = Groups.tails:get(group) or nil end
    links:fetch(tails)
  end

  -- Appends a job to `group`. It becomes claimable at once if it is that group's only job, or if `group` is ''.
  function Groups.join(id, class, group)
    if group == '' then return Positions.push(id, class) end
    local tail = Groups.tails:get(group)
    Groups.tails:set(group, id)
    write(id, '', tail or '', group)
    if not tail then return Positions.push(id, class) end
    local _, previous = read(tail)
    write(tail, id, previous, '')
    Groups.block(id, class)
  end

  -- Each of `ids` is the head of its group, or has no group. Takes the heads out, and makes the next jobs claimable.
  function Groups.advance(ids)
    links:fetch(ids)
    if not next(links.known) then return end
    local heads, count, positions = {}, 0, Positions.by_id
    for n = 1, #ids do
      local id = ids[n]
      local following = next_in_group(id)
      if following then
        count = count + 1
        heads[count] = following
        links:set(id, false)
      elseif links:get(id) then
        Groups.tails:set(select(3, read(id)), false)
        links:set(id, false)
      end
    end
    positions:fetch(heads)
    for n = 1, count do
      local id = heads[n]
      local position = positions:get(id)
      if not position then
        Positions.push(id, Positions.DEFAULT_CLASS)
      else
        positions:set(id, false)
        if not Base.starts(position, 'a') then Positions.push(id, string.sub(position, 2, 10)) end
      end
    end
  end

  -- Takes a job out of its group, unless it is the head or has no group. Says whether it did.
  function Groups.leave_if_blocked(id)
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
