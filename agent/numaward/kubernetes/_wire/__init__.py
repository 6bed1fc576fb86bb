"""Generated code for the kubelet's services. `tools/generate_protos.py` writes it."""
