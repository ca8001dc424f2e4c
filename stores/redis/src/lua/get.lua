-- The value with its times and the clock, all at one moment.
--
-- ARGV: how many bytes of the value to return at most, or -1 for all.

local value, _, _, ends, _, created = read()
return value and { string.sub(value, 1, tonumber(ARGV[1])), created, ends, now } or false
