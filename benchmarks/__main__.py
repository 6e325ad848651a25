import importlib
import sys

NAMES = (
    "logs",
    "scaling",
    "startup",
    "ranks",
    "explorer",
    "following",
    "streams",
    "diff",
    "agent",
    "hooks",
    "values",
    "code",
    "accuracy",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from: {', '.join(NAMES)}.")
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name} ==\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").run()
