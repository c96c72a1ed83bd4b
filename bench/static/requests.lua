-- Sends in turn the requests that a file holds, each ended by NUL. A `#` becomes a number that never repeats.
local fronts, backs, sent = {}, {}, 0

function init(arguments)
  for request in io.open(arguments[1], "rb"):read("*a"):gmatch("%Z+") do
    local front, back = request:match("^([^#]*)#(.*)$")
    fronts[#fronts + 1] = front or request
    backs[#fronts] = back
  end
end

function request()
  local at = sent % #fronts + 1
  sent = sent + 1
  return backs[at] and fronts[at] .. sent .. backs[at] or fronts[at]
end
