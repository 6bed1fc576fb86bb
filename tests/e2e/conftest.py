"""These tests take minutes and need a cluster, so they are collected only with NUMAWARD_TEST_E2E=1."""

import os

collect_ignore_glob = [] if os.environ.get("NUMAWARD_TEST_E2E") else ["test_*.py"]
