-- Calls, arithmetic, tables, sorting, strings, patterns, closures and the collector.

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function nodes(t)
  return t[1] and 1 + nodes(t[1]) + nodes(t[2]) or 1
end

for _ = 1, tonumber(arg[1]) do
  assert(fibonacci(27) == 196418)
  assert(nodes(tree(15)) == 65535)

  local composite, primes = {}, 0
  for n = 2, 200000 do
    if not composite[n] then
      primes = primes + 1
      for multiple = n * n, 200000, n do composite[multiple] = true end
    end
  end
  assert(primes == 17984)

  local words, counts = {}, {}
  for i = 1, 20000 do words[i] = string.format("w%x", i * 7919 % 5000) end
  table.sort(words, function(a, b) return a > b end)
  for word in table.concat(words, " "):gsub("w", "W"):gmatch("%w+") do
    counts[word] = (counts[word] or 0) + 1
  end
  assert(counts.W0 == 4)
end
