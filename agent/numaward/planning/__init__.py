"""What a cluster would do with manifests, one pure module for each stage. The daemon imports none of it."""
