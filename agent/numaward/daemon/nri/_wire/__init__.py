"""Generated code for the runtime's messages. `tools/generate_protos.py` writes it."""
