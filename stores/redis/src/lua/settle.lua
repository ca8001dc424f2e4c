-- An operator's ruling, made only on a record that is as they saw it. The new owner is nobody, which
-- cuts off the last one.
--
-- ARGV: the owner, state and end that were seen; the wanted state, or 0 to delete; the new owner; the
-- result.

local wanted, nobody = tonumber(ARGV[4]), ARGV[5]
local value, state, owner, ends, retention, created, attempt, recovering = read()

if owner == nobody then
  -- This very call was repeated on a new connection.
  return 1
elseif owner ~= ARGV[1] or state ~= tonumber(ARGV[2]) or ends ~= tonumber(ARGV[3]) then
  return 0
elseif wanted == 0 then
  return redis.call('DEL', key)
elseif state == COMPLETED then
  return 0
end
if wanted == RELEASED then
  recovering = 0
end
write(wanted, nobody, 0, retention, created, attempt, recovering, string.sub(value, HEAD_SIZE + 1) .. ARGV[6])
return 1
