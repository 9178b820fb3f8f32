"""For each input line "CASE COUNT", prints the seconds per launch and wait from Python."""

import sys
import time

import offramp

stream = offramp.device("cpu").stream()
empty, scale = (offramp.kernel(sys.argv[1], name) for name in ["empty", "scale"])
x, y = (stream.upload([1.0]) for _ in range(2))
print("ready", flush=True)
for line in sys.stdin:
    case, count = line.split()
    start = time.perf_counter()
    if case == "empty":
        for _ in range(int(count)):
            stream.launch(empty).wait()
    else:
        for _ in range(int(count)):
            stream.launch(scale, x, y, 2.0).wait()
    print((time.perf_counter() - start) / int(count), flush=True)
