-- Keeps the jobs of each group in order, as a linked list in the hash `Q.links`. Only a group's head can be claimed.
--
-- A link is `next \n previous \n group`, and only the tail's names the group. When a head leaves, the next job's link
-- is not rewritten, which saves a write. So `previous` counts only if that job's link points back.
--
-- A job behind the head is blocked. Its position is 'b' and its class, or it has none if that is the default class.
--
-- A job's group is given as its tags, '\n' and the group's name. The tags choose one of the group's lists, as
-- job/group_tags.rs explains. `Q.tails` has, for each name, a line for each list: its last job, '\t' and its tags.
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

  local function has(tags, word)
    return find(' ' .. tags .. ' ', ' ' .. word .. ' ', 1, true)
  end

  local function lists_of(name)
    local lists = {}
    for tail, tags in string.gmatch(Groups.tails:get(name) or '', '([^\t\n]+)\t([^\n]*)') do
      lists[#lists + 1] = { tail = tail, tags = tags }
    end
    return lists
  end

  local function save_lists(name, lists)
    local text = false
    for _, list in ipairs(lists) do
      if list.tail then text = (text and text .. '\n' or '') .. list.tail .. '\t' .. list.tags end
    end
    Groups.tails:set(name, text)
  end

  -- The list that a job with these tags joins: its sender's, or else the first that shares a plugin.
  local function choose(lists, tags)
    for _, list in ipairs(lists) do
      if list.tags == tags or has(list.tags, string.match(tags, '^[^ ]*')) then return list end
    end
    for _, list in ipairs(lists) do
      for word in string.gmatch(tags, '[^ ]+') do
        if word == '*' or has(list.tags, '*') or has(list.tags, word) then return list end
      end
    end
  end

  -- Makes `previous` the tail of the list that ended with `tail`. With none, that list is empty, and is removed.
  local function replace_tail(name, tail, previous)
    local lists = lists_of(name)
    for _, list in ipairs(lists) do
      if list.tail == tail then list.tail = previous end
    end
    save_lists(name, lists)
  end

  -- Loads what it takes for jobs to join these groups.
  function Groups.fetch(groups)
    local names, tails = {}, {}
    for n, group in ipairs(groups) do names[n] = sub(group, find(group, '\n', 1, true) + 1) end
    Groups.tails:fetch(names)
    for _, name in ipairs(names) do
      local text = Groups.tails:get(name)
      if text then tails[#tails + 1] = sub(text, 1, find(text, '\t', 1, true) - 1) end
    end
    links:fetch(tails)
  end

  -- Makes `id` the tail of the list that its tags choose. Gives the tail before it, unless it has started that list.
  local function append(name, tags, id)
    -- Nearly every group has one list, whose jobs all have the same tags.
    local text, own = Groups.tails:get(name), '\t' .. tags
    local tab = text and find(text, '\t', 1, true)
    if not text or sub(text, tab) == own then
      Groups.tails:set(name, id .. own)
      return text and sub(text, 1, tab - 1)
    end
    local lists = lists_of(name)
    local list = choose(lists, tags)
    local tail = list and list.tail
    if not list then
      list = { tags = tags }
      lists[#lists + 1] = list
    end
    for word in string.gmatch(tags, '[^ ]+') do
      if not has(list.tags, word) then list.tags = list.tags .. ' ' .. word end
    end
    list.tail = id
    save_lists(name, lists)
    return tail
  end

  -- Appends a job to `group`. It becomes claimable at once if it starts a list, or if `group` is ''.
  function Groups.join(id, class, group)
    if group == '' then return Positions.push(id, class) end
    local line_end = find(group, '\n', 1, true)
    local name = sub(group, line_end + 1)
    local tail = append(name, sub(group, 1, line_end - 1), id)
    write(id, '', tail or '', name)
    if not tail then return Positions.push(id, class) end
    local _, previous = read(tail)
    write(tail, id, previous, '')
    if class ~= Positions.DEFAULT_CLASS then Positions.by_id:set(id, 'b' .. class) end
  end

  -- Each of `ids` is the head of its group, or has no group. Takes the heads out, and makes the next jobs claimable.
  function Groups.advance(ids)
    links:fetch(ids)
    if not next(links.known) then return end
    local heads, count, last_jobs, names, positions = {}, 0, {}, {}, Positions.by_id
    for n = 1, #ids do
      local id = ids[n]
      local following = next_in_group(id)
      if following then
        count = count + 1
        heads[count] = following
        links:set(id, false)
      elseif links:get(id) then
        last_jobs[#last_jobs + 1], names[#names + 1] = id, select(3, read(id))
        links:set(id, false)
      end
    end
    Groups.tails:fetch(names)
    for n, id in ipairs(last_jobs) do replace_tail(names[n], id, false) end
    positions:fetch(heads)
    if Positions.fetch_for_push then Positions.fetch_for_push(heads) end
    for n = 1, count do
      local id = heads[n]
      local position = positions:get(id)
      if not position then
        Positions.push(id, Positions.DEFAULT_CLASS)
      else
        positions:set(id, false)
        Positions.push(id, string.sub(position, 2, 10))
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
      replace_tail(group, id, previous)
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
