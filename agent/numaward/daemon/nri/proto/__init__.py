"""Generated code for the runtime's Node Resource Interface."""
