-- Reads a digit through the C API, with no compiled glue: LuaJIT's FFI takes the header as it is.
-- It finds an installed Lamina with pkg-config.
--
--   luajit examples/read_digit.lua examples/digits/digits.tflite

local ffi = require("ffi")

local function folder(variable)
  local pipe = assert(io.popen("pkg-config --variable=" .. variable .. " lamina-c"))
  local path = assert(pipe:read("*l"), "pkg-config does not know lamina-c")
  pipe:close()
  return path
end

-- The FFI has no preprocessor, so the directives go, and the lines that are only for C++.
local header = assert(io.open(folder("includedir") .. "/lamina/c.h")):read("*a")
ffi.cdef((header:gsub("#ifdef __cplusplus.-#endif", ""):gsub("\n#[^\n]*", "")))
local lamina = ffi.load(folder("libdir") .. "/liblamina_c.so.1")

local function check(status)
  if status ~= lamina.LAMINA_OK then error(ffi.string(lamina.lamina_last_error()), 0) end
end

-- Calls a function that gives a handle. The garbage collector must not free one: it cannot see that
-- descriptions and outputs point into it.
local function new(kind, call, ...)
  local handle = ffi.new("lamina_" .. kind .. "*[1]")
  local arguments, count = { ... }, select("#", ...) + 1
  arguments[count] = handle
  check(call(unpack(arguments, 1, count)))
  return handle[0]
end

local picture = table.concat({
  "                ",
  "                ",
  "   ##########   ",
  "   ##########   ",
  "          ###   ",
  "          ##    ",
  "         ###    ",
  "         ##     ",
  "        ###     ",
  "        ##      ",
  "       ###      ",
  "       ##       ",
  "      ###       ",
  "      ##        ",
  "                ",
  "                ",
})

local model = new("model", lamina.lamina_model_load, assert(arg[1], "name a model"), nil)
local session = new("session", lamina.lamina_session_create, model)
local info = ffi.new("const lamina_model_info*[1]")
check(lamina.lamina_model_describe(model, info))

-- The model takes int8 codes: real = scale * (code - zero point).
local port = info[0].inputs[0].info
assert(port.type == lamina.LAMINA_INT8 and port.quantization.count == 1, "not the digit model")
local scale, zero_point = port.quantization.scales[0], port.quantization.zero_points[0]
local codes = ffi.new("int8_t[?]", #picture)
for i = 1, #picture do
  local ink = picture:sub(i, i) == "#" and 1 or 0
  codes[i - 1] = math.floor(ink / scale + 0.5) + zero_point
end

local input, output = ffi.new("lamina_tensor", port, codes, #picture), ffi.new("lamina_tensor")
check(lamina.lamina_session_run(session, input, 1, output, 1))

local scores, best = ffi.cast("const int8_t*", output.data), 0
for digit = 1, tonumber(output.bytes) - 1 do
  if scores[digit] > scores[best] then best = digit end
end
local step = output.info.quantization
print(("it is a %d, with probability %.3f"):format(
  best, step.scales[0] * (scores[best] - step.zero_points[0])))

lamina.lamina_session_free(session)
lamina.lamina_model_free(model)
