"""The messages (`agent_pb2`) and stubs (`agent_pb2_grpc`) generated from proto/numaward/v1/agent.proto."""
