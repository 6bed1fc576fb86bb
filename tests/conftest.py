import os
import signal

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Every flag can be set in the environment, and a developer's own agent must stay out of the tests.
for name in [name for name in os.environ if name.startswith("NUMAWARD_") and not name.startswith("NUMAWARD_TEST_")]:
    del os.environ[name]
